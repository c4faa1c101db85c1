#pragma once

#include "core/model/schema.pb.h"
#include "core/routines/routine.h"

namespace cellsync::routine {

// Compiles the listed functions, and those that they call. It cannot fail: what it cannot compile
// becomes a step that hands the event over. The result points into `model`.
std::shared_ptr<const Library> CompileLibrary(const Model& model, const schema::Functions& sources);
// As the model has them.
std::shared_ptr<const Library> CompileLibrary(const Model& model);

}  // namespace cellsync::routine
