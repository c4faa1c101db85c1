#include "core/routines/library.h"

#include <algorithm>

#include "core/routines/plpgsql.h"
#include "core/routines/results.h"
#include "core/routines/variables.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

using Steps = std::vector<Step>;

Status CheckCompilable(const Builder& builder) {
  const schema::Function& source = builder.source;
  if (source.language() != "sql" && source.language() != "plpgsql")
    return Invalid("it is in the language {}", source.language());
  if (source.has_other_settings()) return Invalid("it has a SET clause other than search_path");
  if (builder.linker.sources.redefines_operators())
    return Invalid("the database has its own operators or casts for built-in types");
  const Routine& routine = builder.routine;
  if (std::ranges::any_of(routine.parameters, &Type::IsOpaque) ||
      std::ranges::any_of(routine.results, &Type::IsOpaque, &Column::type))
    return Invalid("it takes or returns a domain, or a type that only PostgreSQL reads");
  return OkStatus();
}

// One that cannot be compiled hands over the calls that need it.
void CompileDefaults(Builder& builder) {
  for (const schema::Column& input : builder.source.inputs()) {
    const Type& type = builder.routine.parameters[builder.routine.defaults.size()];
    std::optional<Expression>& compiled = builder.routine.defaults.emplace_back();
    if (input.default_sql().empty()) continue;
    const size_t outsides = builder.routine.outsides.size();
    auto value = CompileValue(builder, input.default_sql());
    if (value.ok()) value = AssignedTo(type, *std::move(value));
    if (value.ok() && builder.routine.outsides.size() == outsides) compiled = *std::move(value);
  }
}

// Returns the slots of the OUT parameters. A SQL function's body cannot name those.
std::vector<Expression> DeclareParameters(Builder& builder, const std::vector<Expression>& inputs) {
  const schema::Function& source = builder.source;
  std::vector<Expression> outs;
  int input = 0;
  int number = 0;
  for (const std::string& mode : source.modes()) {
    const bool is_input = mode != "o" && mode != "t";
    if (!is_input && builder.routine.is_sql) continue;
    const int output = static_cast<int>(outs.size());
    const std::string& name = (is_input ? source.inputs(input) : source.outputs(output)).name();
    const Expression slot =
        is_input ? inputs[input++] : builder.NewSlot(builder.routine.results[output].type);
    if (!is_input || mode == "b") outs.push_back(slot);
    const auto variable = ScalarVariable(name, slot);
    builder.names.Declare(fmt::format("${}", ++number), variable);
    if (!name.empty()) builder.names.Declare(name, variable);
  }
  return outs;
}

// PostgreSQL analyses all of its statements before it runs one, so one that fails here stands for
// all.
StatusOr<Steps> CompileSqlBody(Builder& builder) {
  const std::string& body = builder.source.body();
  ASSIGN_OR_RETURN(const SqlSyntax syntax, SqlSyntax::Parse(body));
  const std::vector<SqlToken> tokens = SqlTokens(body);
  builder.names.winner = Names::Winner::kColumn;
  Steps steps;
  for (const PgQuery__RawStmt* raw : syntax.Statements()) {
    const size_t start = std::ranges::lower_bound(tokens, static_cast<size_t>(raw->stmt_location),
                                                  {}, &SqlToken::start)
                             ->start;
    const int line =
        1 + static_cast<int>(std::ranges::count(std::string_view(body).substr(0, start), '\n'));
    const auto compile = [&]() -> StatusOr<Action> {
      ASSIGN_OR_RETURN(CompiledStatement compiled, CompileStatement(builder, *raw->stmt));
      if (raw == syntax.Statements().back()) return ReturningRowsOf(builder, std::move(compiled));
      return RunSql{.statement = std::move(compiled.statement)};
    };
    builder.BeginStep();
    StatusOr<Action> action = compile();
    steps.push_back(builder.EndStep(line, std::move(action)));
  }
  const std::vector<Note>& notes = builder.routine.notes;
  if (!notes.empty()) steps.insert(steps.begin(), Step{.line = notes[0].line});
  return steps;
}

StatusOr<Steps> CompileBody(Builder& builder) {
  std::vector<Expression> inputs;
  for (const Type& type : builder.routine.parameters) inputs.push_back(builder.NewSlot(type));
  const Expression found = builder.NewSlot({.kind = Kind::kBoolean});
  builder.NewSlot({.kind = Kind::kBigint});
  CompileDefaults(builder);
  RETURN_IF_ERROR(CheckCompilable(builder));
  builder.names.OpenBlock(builder.source.name());
  std::vector<Expression> outs = DeclareParameters(builder, inputs);
  if (builder.routine.is_sql) return CompileSqlBody(builder);
  builder.names.Declare("found", ScalarVariable("found", found));
  return CompilePlpgsql(builder, std::move(outs));
}

bool MayLeave(const Step& step) {
  return std::holds_alternative<Return>(step.action) || std::holds_alternative<Jump>(step.action) ||
         std::ranges::any_of(step.body, MayLeave) || std::ranges::any_of(step.otherwise, MayLeave);
}

// Unless it fails before.
bool AlwaysHandsOver(const Steps& steps) {
  for (const Step& step : steps) {
    if (std::holds_alternative<LeaveToPostgres>(step.action)) return true;
    if (std::holds_alternative<Block>(step.action) && AlwaysHandsOver(step.body)) return true;
    if (MayLeave(step)) return false;
  }
  return false;
}

void Compile(Linker& linker, const Linker::Pending& pending) {
  Builder builder(linker, pending);
  Routine& routine = builder.routine;
  auto steps = CompileBody(builder);
  if (!steps.ok()) routine.notes = {{.why = std::string(Message(steps.status()))}};
  routine.steps = std::move(steps).value_or(Steps(1));
  routine.always_hands_over = AlwaysHandsOver(routine.steps);
}

}  // namespace

std::shared_ptr<const Library> CompileLibrary(const Model& model,
                                              const schema::Functions& sources) {
  auto library = std::make_shared<Library>();
  Linker linker(model, sources, *library);
  const Session session = linker.OfEvents();
  for (const schema::Functions::Listed& listed : sources.listed()) {
    const auto source =
        std::ranges::find(sources.definitions(), listed.oid(), &schema::Function::oid);
    const bool may_call = source != sources.definitions().end() &&
                          std::ranges::count(source->executors(), session.role) > 0;
    library->listed.push_back(may_call ? &linker.RoutineFor(*source, session) : nullptr);
  }
  while (const std::optional<Linker::Pending> pending = linker.TakePending())
    Compile(linker, *pending);
  return library;
}

std::shared_ptr<const Library> CompileLibrary(const Model& model) {
  return CompileLibrary(model, model.function_sources ? *model.function_sources
                                                      : schema::Functions::default_instance());
}

}  // namespace cellsync::routine
