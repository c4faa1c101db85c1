#pragma once

#include "tests/unit/models.h"

namespace cellsync {

// The small model, and a table `z` with a column and an array of each built-in type.
inline const Model& ModelOfEveryType() {
  static const Model kModel = [] {
    schema::Schema schema = SmallSchema();
    schema::Table& table = *schema.add_tables();
    table = schema.tables(1);
    table.set_name("z");
    table.set_sql_name("z");
    table.clear_oid();
    for (const std::string type :
         {"int2", "numeric", "float4", "float8", "bool", "text", "bpchar", "uuid", "bytea", "date",
          "time", "timestamptz", "interval", "inet", "json", "jsonb"}) {
      for (const bool array : {false, true}) {
        schema::Column& column = *table.add_columns();
        column.set_name(array ? type + "s" : type);
        column.set_base_type(type);
        column.set_modifier(-1);
        column.set_array(array);
      }
      auto& index = *table.mutable_settings()->add_indexes();
      index.set_name(type);
      if (type == "inet" || type.starts_with("json")) {
        index.add_by(type + "s");
      } else {
        index.set_column(type);
      }
    }
    return BuildModel(schema).value();
  }();
  return kModel;
}

}  // namespace cellsync
