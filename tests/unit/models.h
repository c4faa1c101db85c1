// A small model for tests that have no PostgreSQL to describe one.
#pragma once

#include <google/protobuf/text_format.h>

#include "core/model/build.h"

namespace cellsync {

// account(id serial, name unique, gold >= 0, guild_id -> guild SET NULL), guild(id, motto, fame) as
// JSON, and item(account_id -> account CASCADE, kind, quantity) as an owned map. The function
// share(payer, amount) takes from one account, and gives to all of its guild.
inline schema::Schema SmallSchema() {
  schema::Schema schema;
  Require(google::protobuf::TextFormat::ParseFromString(
      R"pb(
        cells: [ "1", "2" ]
        topics: "events"
        tables {
          name: "account"
          sql_name: "account"
          oid: 1
          settings {
            indexes { name: "by_gold" column: "gold" }
            counters { name: "guild_gold" by: "guild_id" column: "gold" }
          }
          columns {
            name: "id"
            base_type: "int8"
            modifier: -1
            not_null: true
            sequence { sql_name: "account_id_seq" start: 1 increment: 1 last: 1000000 }
          }
          columns { name: "name" base_type: "text" modifier: -1 }
          columns { name: "gold" base_type: "int8" modifier: -1 not_null: true default_sql: "0" }
          columns { name: "guild_id" base_type: "int4" modifier: -1 }
          indexes { name: "account_pkey" unique: true primary: true keys: "id" }
          indexes { name: "account_name_key" unique: true keys: "name" }
          checks { name: "solvent" sql: "(gold >= 0)" }
          foreign_keys {
            name: "in_guild"
            columns: "guild_id"
            parent: "guild"
            parent_columns: "id"
            on_delete: "n"
          }
        }
        tables {
          name: "guild"
          sql_name: "guild"
          oid: 2
          settings { layout: "json" }
          columns { name: "id" base_type: "int4" modifier: -1 not_null: true }
          columns { name: "motto" base_type: "text" modifier: -1 }
          columns { name: "fame" base_type: "int4" modifier: -1 }
          indexes { name: "guild_pkey" unique: true primary: true keys: "id" }
        }
        tables {
          name: "item"
          sql_name: "item"
          oid: 3
          settings { layout: "map" owner: "account" }
          columns { name: "account_id" base_type: "int8" modifier: -1 not_null: true }
          columns { name: "kind" base_type: "text" modifier: -1 not_null: true }
          columns { name: "quantity" base_type: "int4" modifier: -1 not_null: true }
          indexes {
            name: "item_pkey"
            unique: true
            primary: true
            keys: [ "account_id", "kind" ]
          }
          foreign_keys {
            name: "owned"
            columns: "account_id"
            parent: "account"
            parent_columns: "id"
            on_delete: "c"
          }
        }
        functions {
          listed { name: "share" oid: 1 }
          definitions {
            oid: 1
            name: "share"
            language: "plpgsql"
            is_volatile: true
            executors: ""
            modes: [ "i", "i" ]
            inputs { name: "payer" base_type: "int8" modifier: -1 }
            inputs { name: "amount" base_type: "int4" modifier: -1 }
            outputs { base_type: "int8" modifier: -1 }
            body: "DECLARE home int; members bigint; BEGIN "
                  "UPDATE account SET gold = gold - amount WHERE id = payer RETURNING guild_id INTO STRICT home; "
                  "UPDATE account SET gold = gold + 1 WHERE guild_id = home; "
                  "GET DIAGNOSTICS members = ROW_COUNT; "
                  "INSERT INTO item VALUES (payer, 'k0', 1) ON CONFLICT DO NOTHING; "
                  "IF members > 1 THEN UPDATE guild SET motto = 'shared' WHERE id = home; END IF; "
                  "RETURN members; END"
          }
          names { schema: "public" name: "account" oid: 1 is_relation: true }
          names { schema: "public" name: "guild" oid: 2 is_relation: true }
          names { schema: "public" name: "item" oid: 3 is_relation: true }
          roles { schemas: "public" }
          search_path: "public"
        }
      )pb",
      &schema));
  return schema;
}

// The same with two triggers that do nothing: on updates of a guild's motto, and on giving an
// account the name n3.
inline schema::Schema SmallSchemaWithTriggers() {
  schema::Schema schema = SmallSchema();
  Require(google::protobuf::TextFormat::MergeFromString(
      R"pb(obstacles { name: "named" what: "a trigger" }
           particulars {
             hooks {
               name: "named"
               on_insert: true
               on_update: true
               assigned: "name"
               condition: "new.name = 'n3'"
             }
           })pb",
      schema.mutable_tables(0)));
  Require(google::protobuf::TextFormat::MergeFromString(
      R"pb(obstacles { name: "reworded" what: "a trigger" }
           particulars { hooks { name: "reworded" on_update: true assigned: "motto" } })pb",
      schema.mutable_tables(1)));
  return schema;
}

inline const Model& SmallModel() {
  static const Model kModel = BuildModel(SmallSchema()).value();
  return kModel;
}

}  // namespace cellsync
