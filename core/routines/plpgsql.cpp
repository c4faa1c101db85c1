#include "core/routines/plpgsql.h"

#include <algorithm>

#include "core/routines/raising.h"
#include "core/routines/results.h"
#include "core/routines/tokens.h"
#include "core/routines/variables.h"
#include "core/sql/typing.h"

namespace cellsync::routine {
namespace {

using Steps = std::vector<Step>;
using Compiled = StatusOr<Action>;

constexpr int kMostNesting = 100;
// No identifier can have this name without quotes.
constexpr const char* kHidden = "its operand";

// PostgreSQL has checked the body's syntax, so a surprise here only hands the function over.
class PlpgsqlCompiler {
 public:
  PlpgsqlCompiler(Builder& builder, std::vector<Expression> outs)
      : builder_(builder),
        names_(builder.names),
        tokens_(builder.source.body()),
        outs_(std::move(outs)) {}

  StatusOr<Steps> Compile() {
    while (tokens_.Take("#")) ReadOption();
    Steps steps;
    ReadStatement(steps);
    if (tokens_.IsLost() || !tokens_.AtEnd()) return Invalid("cellsync cannot read its body");
    // Unless it may end without RETURN, PostgreSQL has an error for that.
    auto last = Returning(builder_, "", false, outs_);
    steps.push_back({.action = last.ok() ? *std::move(last) : Action(), .line = tokens_.Line()});
    return steps;
  }

 private:
  // A block or a loop that the next statement is inside of.
  struct Around {
    std::string label;
    bool is_loop = false;
  };

  void ReadOption() {
    if (tokens_.TakeWord() != "variable_conflict") return tokens_.LoseWay();
    const std::string choice = tokens_.TakeWord();
    if (choice == "use_column") names_.winner = Names::Winner::kColumn;
    if (choice == "use_variable") names_.winner = Names::Winner::kVariable;
  }

  Step Build(int line, const std::function<Compiled()>& compile) {
    builder_.BeginStep();
    Compiled action = compile();
    return builder_.EndStep(line, std::move(action));
  }

  std::string TakeRest() {
    const bool is_empty = tokens_.Is({";"});
    const std::string text = tokens_.TakeUntil({";"});
    tokens_.Expect(";");
    return is_empty ? "" : text;
  }

  std::string TakeBefore(std::string_view word) {
    std::string text = tokens_.TakeUntil({word});
    tokens_.Expect(word);
    return text;
  }

  Step IfStep(int line, const std::string& sql) {
    return Build(line, [&]() -> Compiled {
      ASSIGN_OR_RETURN(Expression value, CompileValue(builder_, sql));
      ASSIGN_OR_RETURN(Expression condition, Widened({.kind = Kind::kBoolean}, std::move(value)));
      return If{.condition = std::move(condition)};
    });
  }

  Steps ReadSteps() {
    Steps steps;
    if (++nesting_ > kMostNesting) tokens_.LoseWay();
    while (!tokens_.AtEnd() && !tokens_.Is({"end", "else", "elsif", "elseif", "when", "exception"}))
      ReadStatement(steps);
    --nesting_;
    return steps;
  }

  void ReadStatement(Steps& steps) {
    std::string label;
    if (tokens_.Take("<<")) {
      label = tokens_.TakeWord();
      tokens_.Expect(">>");
    }
    const int line = tokens_.Line();
    if (tokens_.Is({":=", "=", "[", "."}, 1) && !tokens_.Is({"return", "perform", "select"})) {
      steps.push_back(ReadAssignment(line));
    } else if (tokens_.Is({"declare", "begin"})) {
      steps.push_back(ReadBlock(line, label));
    } else if (tokens_.Is({"loop", "while", "for", "foreach"})) {
      ReadLoop(line, label, steps);
    } else if (tokens_.Take("if")) {
      steps.push_back(ReadBranches(line));
      ExpectEnd("if");
    } else if (tokens_.Take("case")) {
      ReadCase(line, steps);
    } else if (tokens_.Take("null")) {
      tokens_.Expect(";");
    } else {
      steps.push_back(ReadSimpleStatement(line, steps));
    }
  }

  Step ReadSimpleStatement(int line, const Steps& earlier) {
    if (tokens_.Is({"exit", "continue"})) return ReadJump(line);
    if (tokens_.Take("assert")) return ReadAssertion(line);
    if (tokens_.Take("get")) return Build(line, [&] { return Diagnostics(TakeRest(), earlier); });
    if (tokens_.Take("raise"))
      return Build(line, [&] { return CompileRaise(builder_, TakeRest()); });
    if (tokens_.Take("return")) return Build(line, [&] { return ReadReturn(); });
    if (!tokens_.Take("perform")) return ReadSql(line);
    return Build(line, [&]() -> Compiled {
      ASSIGN_OR_RETURN(CompiledStatement compiled,
                       CompileStatement(builder_, "SELECT " + TakeRest()));
      return RunSql{.statement = std::move(compiled.statement)};
    });
  }

  // With any label.
  void ExpectEnd(std::string_view of) {
    tokens_.Expect("end");
    if (!of.empty()) tokens_.Expect(of);
    if (!tokens_.AtEnd() && !tokens_.Is({";"})) tokens_.TakeWord();
    if (!tokens_.AtEnd()) tokens_.Expect(";");
  }

  Step ReadBlock(int line, const std::string& label) {
    Step block{.action = Block(), .line = line, .depth = around_.size()};
    around_.push_back({.label = label});
    names_.OpenBlock(label);
    while (!tokens_.AtEnd() && !tokens_.Is({"begin"})) {
      if (!tokens_.Take("declare")) ReadDeclaration(block.body);
    }
    tokens_.Expect("begin");
    std::ranges::move(ReadSteps(), std::back_inserter(block.body));
    if (tokens_.Is({"exception"})) {
      block.action = Block{.catches_errors = true};
      SkipHandlers();
    }
    ExpectEnd("");
    names_.CloseBlock();
    around_.pop_back();
    return block;
  }

  void SkipHandlers() {
    std::vector<Note> notes = builder_.routine.notes;
    notes.push_back({.line = tokens_.Line(), .why = "an error in a block that has EXCEPTION"});
    tokens_.Expect("exception");
    while (tokens_.Take("when")) {
      TakeBefore("then");
      ReadSteps();
    }
    builder_.routine.notes = std::move(notes);
  }

  void ReadDeclaration(Steps& steps) {
    const int line = tokens_.Line();
    const std::string name = tokens_.TakeWord();
    if (tokens_.Take("alias")) {
      tokens_.Expect("for");
      const auto variable = names_.FindVariable(tokens_.TakeName());
      if (!variable) return tokens_.LoseWay();
      names_.Declare(name, variable);
      return tokens_.Expect(";");
    }
    tokens_.Take("constant");
    const std::string type = tokens_.TakeUntil({"collate", "not", ":=", "=", "default", ";"});
    const bool not_null = tokens_.Take("not") && tokens_.Take("null");
    const bool is_plain = tokens_.Is({";"}) || tokens_.TakeWord() != "collate";
    const std::string value = TakeRest();
    // One that cannot be declared stands as a record with no fields.
    auto variable = std::make_shared<Variable>(Variable{.form = Variable::Form::kRecord});
    steps.push_back(Build(line, [&]() -> Compiled {
      if (!is_plain) return Invalid("COLLATE is not supported");
      ASSIGN_OR_RETURN(variable, NewVariable(builder_, name, type));
      variable->not_null = not_null;
      return Initialising(builder_, *variable, value);
    }));
    names_.Declare(name, variable);
  }

  Step ReadAssignment(int line) {
    const Name target = tokens_.TakeName();
    const std::string subscript = tokens_.Take("[") ? TakeBefore("]") : "";
    const bool is_plain = tokens_.Take(":=") || tokens_.Take("=");
    const std::string value = TakeRest();
    return Into(line, {target}, [&] {
      return is_plain ? Assigning(builder_, target, subscript, value)
                      : Invalid("this assignment is not supported");
    });
  }

  Step Into(int line, const std::vector<Name>& targets, const std::function<Compiled()>& compile) {
    Step step = Build(line, compile);
    if (std::holds_alternative<LeaveToPostgres>(step.action)) ForgetShapes(builder_, targets);
    return step;
  }

  std::vector<Name> ReadTargets() {
    std::vector<Name> targets = {tokens_.TakeName()};
    while (tokens_.Take(",")) targets.push_back(tokens_.TakeName());
    return targets;
  }

  Step ReadSql(int line) {
    std::string sql;
    if (tokens_.Is({"insert", "merge"})) sql = TakeBefore("into") + "INTO ";
    const bool is_dynamic = tokens_.Is({"execute"});
    sql += tokens_.TakeUntil({"into", ";"});
    std::vector<Name> targets;
    bool is_strict = false;
    if (tokens_.Take("into")) {
      is_strict = tokens_.Take("strict");
      targets = ReadTargets();
    }
    sql += TakeRest();
    return Into(line, targets, [&]() -> Compiled {
      if (is_dynamic) return Invalid("EXECUTE is not supported");
      ASSIGN_OR_RETURN(CompiledStatement compiled, CompileStatement(builder_, sql));
      if (compiled.has_rows == targets.empty())
        return Invalid("a statement that gives rows needs INTO, and no other can have it");
      if (targets.empty()) return RunSql{.statement = std::move(compiled.statement)};
      ASSIGN_OR_RETURN(Targets into,
                       Receiving(builder_, targets, compiled.fields, compiled.Outputs()));
      return RunSql{.statement = std::move(compiled.statement),
                    .use = is_strict ? RunSql::Use::kOnlyRow : RunSql::Use::kFirstRow,
                    .targets = std::move(into)};
    });
  }

  // Later statements change ROW_COUNT in ways that hang on PostgreSQL's plans.
  Compiled Diagnostics(const std::string& text, const Steps& earlier) {
    Tokens tokens(text);
    tokens.Take("current");
    tokens.Expect("diagnostics");
    const Name target = tokens.TakeName();
    tokens.TakeWord();
    const bool follows_sql =
        !earlier.empty() && (std::holds_alternative<RunSql>(earlier.back().action) ||
                             std::holds_alternative<LeaveToPostgres>(earlier.back().action));
    if (!tokens.Take("row_count") || !tokens.AtEnd() || !follows_sql)
      return Invalid(
          "GET DIAGNOSTICS is supported only for ROW_COUNT, straight after its statement");
    const Expression count{.op = Expression::Op::kColumn,
                           .type = Type{.kind = Kind::kBigint},
                           .column = builder_.routine.RowCountSlot()};
    Assign assign{.values = {count}};
    ASSIGN_OR_RETURN(assign.targets,
                     Receiving(builder_, {target}, {{.name = "", .value = count}}, assign.values));
    return assign;
  }

  Compiled ReadReturn() {
    if (tokens_.Take("query")) return ReturningQuery(builder_, TakeRest());
    const bool goes_on = tokens_.Take("next");
    return Returning(builder_, TakeRest(), goes_on, outs_);
  }

  // Whether one that fails is an error depends on a setting.
  Step ReadAssertion(int line) {
    Step step = IfStep(line, tokens_.TakeUntil({",", ";"}));
    TakeRest();
    step.otherwise.push_back({.line = line});
    return step;
  }

  Step ReadJump(int line) {
    const bool continues = tokens_.TakeWord() == "continue";
    const std::string label = tokens_.Is({";", "when"}) ? "" : tokens_.TakeWord();
    const auto target = std::find_if(around_.rbegin(), around_.rend(), [&](const Around& one) {
      return label.empty() ? one.is_loop : one.label == label;
    });
    Step jump{.line = line};
    if (target != around_.rend())
      jump.action =
          Jump{.depth = static_cast<size_t>(around_.rend() - target) - 1, .continues = continues};
    const bool has_condition = tokens_.Take("when");
    const std::string condition = TakeRest();
    if (!has_condition) return jump;
    Step step = IfStep(line, condition);
    step.body.push_back(std::move(jump));
    return step;
  }

  Step ReadBranches(int line) {
    Step step = IfStep(line, TakeBefore("then"));
    step.body = ReadSteps();
    const int next_line = tokens_.Line();
    if (++nesting_ > kMostNesting) tokens_.LoseWay();
    if (tokens_.Take("elsif") || tokens_.Take("elseif")) {
      step.otherwise.push_back(ReadBranches(next_line));
    } else if (tokens_.Take("else")) {
      step.otherwise = ReadSteps();
    }
    --nesting_;
    return step;
  }

  // Evaluates it once, into a variable of the innermost block.
  Step Hiding(int line, const std::string& sql, bool not_null) {
    names_.Declare(kHidden, std::make_shared<Variable>(Variable{.form = Variable::Form::kRecord}));
    return Build(line, [&]() -> Compiled {
      ASSIGN_OR_RETURN(Expression value, CompileValue(builder_, sql));
      const Expression slot = builder_.NewSlot(value.type, CollationOf(value));
      names_.Declare(kHidden, ScalarVariable(kHidden, slot));
      return Assign{
          .values = {std::move(value)},
          .targets = {.slots = {slot.column}, .not_null = Columns(not_null ? 1 : 0, slot.column)}};
    });
  }

  // With no ELSE, PostgreSQL has an error for a case that is not covered.
  Steps ReadWhens(bool has_operand) {
    const int line = tokens_.Line();
    if (tokens_.Take("else")) return ReadSteps();
    Steps steps(1, Step{.line = line});
    if (!tokens_.Take("when")) return steps;
    const std::string test = TakeBefore("then");
    steps[0] = IfStep(
        line, has_operand ? fmt::format("{} IN ({})", QuoteIdentifier(kHidden), test) : test);
    steps[0].body = ReadSteps();
    if (++nesting_ > kMostNesting) tokens_.LoseWay();
    steps[0].otherwise = ReadWhens(has_operand);
    --nesting_;
    return steps;
  }

  void ReadCase(int line, Steps& steps) {
    names_.OpenBlock("");
    const bool has_operand = !tokens_.Is({"when"});
    if (has_operand) steps.push_back(Hiding(line, tokens_.TakeUntil({"when"}), false));
    std::ranges::move(ReadWhens(has_operand), std::back_inserter(steps));
    names_.CloseBlock();
    ExpectEnd("case");
  }

  void ReadLoop(int line, const std::string& label, Steps& steps) {
    names_.OpenBlock(label);
    Step loop{.action = Loop(), .line = line};
    if (tokens_.Take("while")) {
      loop.body.push_back(IfStep(line, tokens_.TakeUntil({"loop"})));
      loop.body[0].otherwise.push_back({.action = Jump{.depth = around_.size()}, .line = line});
    } else if (tokens_.Take("for")) {
      loop = ReadFor(line);
    } else if (tokens_.Take("foreach")) {
      const std::vector<Name> targets = ReadTargets();
      if (!tokens_.Take("in") || !tokens_.Take("array")) tokens_.LoseWay();
      steps.push_back(Hiding(line, tokens_.TakeUntil({"loop"}), true));
      loop = OverRows(line, targets,
                      fmt::format("SELECT * FROM pg_catalog.unnest({})", QuoteIdentifier(kHidden)));
      if (auto* over_rows = std::get_if<RowLoop>(&loop.action)) over_rows->is_over_array = true;
    }
    tokens_.Expect("loop");
    loop.depth = around_.size();
    around_.push_back({.label = label, .is_loop = true});
    std::ranges::move(ReadSteps(), std::back_inserter(loop.body));
    around_.pop_back();
    names_.CloseBlock();
    ExpectEnd("loop");
    steps.push_back(std::move(loop));
  }

  Step OverRows(int line, const std::vector<Name>& targets, const std::string& sql) {
    return Into(line, targets, [&]() -> Compiled {
      ASSIGN_OR_RETURN(CompiledStatement compiled, CompileStatement(builder_, sql));
      if (!compiled.has_rows) return Invalid("FOR needs a statement that gives rows");
      // PostgreSQL works out later rows between the turns of the loop.
      builder_.LimitReach(Reach::kNone);
      ASSIGN_OR_RETURN(Targets into,
                       Receiving(builder_, targets, compiled.fields, compiled.Outputs()));
      return RowLoop{.statement = std::move(compiled.statement), .targets = std::move(into)};
    });
  }

  Step ReadFor(int line) {
    const std::vector<Name> targets = ReadTargets();
    tokens_.Expect("in");
    const bool descends = tokens_.Take("reverse");
    const std::string first = tokens_.TakeUntil({"..", "loop"});
    if (!tokens_.Take("..")) return OverRows(line, targets, first);
    const std::string last = tokens_.TakeUntil({"by", "loop"});
    const std::string stride = tokens_.Take("by") ? tokens_.TakeUntil({"loop"}) : "1";
    const Expression counter = builder_.NewSlot({.kind = Kind::kInteger});
    Step step = Build(line, [&]() -> Compiled {
      CountedLoop loop{.slot = counter.column, .descends = descends};
      for (const auto& [bound, sql] : {std::pair(&loop.first, first), std::pair(&loop.last, last),
                                       std::pair(&loop.stride, stride)}) {
        ASSIGN_OR_RETURN(Expression value, CompileValue(builder_, sql));
        ASSIGN_OR_RETURN(*bound, ForVariable(counter.type, std::move(value)));
      }
      return loop;
    });
    names_.Declare(targets[0].back(), ScalarVariable(targets[0].back(), counter));
    return step;
  }

  Builder& builder_;
  Names& names_;
  Tokens tokens_;
  const std::vector<Expression> outs_;
  std::vector<Around> around_;
  int nesting_ = 0;
};

}  // namespace

StatusOr<std::vector<Step>> CompilePlpgsql(Builder& builder, std::vector<Expression> outs) {
  return PlpgsqlCompiler(builder, std::move(outs)).Compile();
}

}  // namespace cellsync::routine
