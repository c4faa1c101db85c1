#include "daemon/api/streams.h"

#include <absl/cleanup/cleanup.h>

#include "core/keyspace/row_format.h"
#include "daemon/api/read_routes.h"
#include "daemon/reading/row_lookup.h"

namespace cellsync {
namespace {

// It keeps proxies from closing a quiet stream, and shows a client that has vanished.
constexpr absl::Duration kHeartbeat = absl::Seconds(15);
constexpr size_t kMostEarlyBytes = size_t{32} << 20U;

// JSON has no line break in it.
std::string EventOf(std::string_view notice) { return fmt::format("data: {}\n\n", notice); }

Status CheckStreamed(const Model& model, const NamedRow& named) {
  const Table& table = *named.table;
  if (table.owner)
    return Invalid("the changes of {} go to the stream of its {}", table.name,
                   model.tables[table.root].name);
  if (!model.HasChannels(table)) return Invalid("table {} does not have `notify`", table.name);
  return named.address.unique ? Invalid("a stream needs the row's key") : OkStatus();
}

}  // namespace

// A server that was rebuilt has not published all changes, so clients have to start again.
Streams::Streams(Context& context, Channels& channels, Readers& readers)
    : context_(context),
      channels_(channels),
      readers_(readers),
      rebuilds_(channels, OwnKeys(context.config.wanted.prefix()).Ready(),
                {.on_message = [this](std::string_view) {
                  EndWhere([](const Token&) { return true; });
                }}) {}

void Streams::EndWhere(const std::function<bool(const Token&)>& test) {
  for (Stream& stream : open_) {
    if (test(*stream.token)) stream.End();
  }
}

const Streams::Heard& Streams::Read(std::string_view notice) {
  if (heard_.event && heard_.notice == notice) return heard_;
  heard_ = {.notice = std::string(notice),
            .table = "",
            .event = std::make_shared<const std::string>(EventOf(notice))};
  heard_.table = JsonParser::PeekString(notice, "table").value_or("");
  return heard_;
}

void Streams::Hear(Stream& stream, std::string_view notice) {
  const Heard& heard = Read(notice);
  if (stream.is_over || !stream.token->MayRead(heard.table).ok()) return;
  if (!stream.has_started) {
    stream.early[NoticeSubject(notice)] = *heard.event;
    stream.early_bytes += notice.size();
    if (stream.early_bytes > kMostEarlyBytes) stream.End();
  } else if (!stream.exchange->Write(heard.event)) {
    ++dropped_;
  }
}

// A cell can be ahead of common, and then notices that are older than the rows are still to come.
// So it waits for those, and gives a row's latest notice in place of what it has read.
Task<StatusOr<HttpAnswer>> Streams::ReadStart(Stream& stream, CacheReader& reader) {
  const Model& model = reader.Tables();
  CO_ASSIGN_OR_RETURN(const NamedRow named, RowNamedBy(*stream.exchange, *stream.token, model));
  CO_RETURN_IF_ERROR(CheckStreamed(model, named));
  const Table& root = *named.table;
  const Channels::Listener listener{
      .on_message = [this, &stream](std::string_view notice) { Hear(stream, notice); },
      .on_gap = [&stream] { stream.End(); }};
  stream.subscription.emplace(channels_, Keys(model).Channel(root, named.address.text), listener);
  CO_RETURN_IF_ERROR(co_await channels_.CatchUp());

  // A cell that has been out can lack changes whose notices have gone by.
  const size_t common = reader.Servers().common;
  const size_t home = reader.HomeOf(root, named.address.text);
  CO_RETURN_IF_ERROR(co_await reader.AwaitServer(home, common));
  CO_ASSIGN_OR_RETURN(const PackedRow head,
                      co_await readers_.Row(reader, root, named.address.text));
  std::vector<std::string> notices = {
      Notice(root, head ? RowView(head) : RowView(named.columns), 0, head)};
  for (const Table& table : model.tables) {
    const bool is_followed = table.owner && table.root == root.id && table.notifies;
    if (!is_followed || !stream.token->MayRead(table.name).ok()) continue;
    CO_ASSIGN_OR_RETURN(const auto rows, co_await OwnedRows(reader, table, named.address.text));
    for (const PackedRow& row : rows) notices.push_back(Notice(table, row, 0, row));
  }
  CO_RETURN_IF_ERROR(co_await reader.AwaitServer(common, home));
  CO_RETURN_IF_ERROR(co_await channels_.CatchUp());
  if (stream.is_over) co_return Unavailable("the stream was interrupted as it started");

  HttpAnswer start{.content_type = "text/event-stream",
                   .headers = {{"Cache-Control", "no-store"}, {"X-Accel-Buffering", "no"}}};
  for (const std::string& notice : notices) {
    const auto later = stream.early.extract(NoticeSubject(notice));
    start.body += later ? later.mapped() : EventOf(notice);
  }
  for (const auto& [row, event] : std::exchange(stream.early, {})) start.body += event;
  co_return start;
}

Task<Status> Streams::Serve(const Token& token, HttpExchange& request) {
  static const auto kComment = std::make_shared<const std::string>(":\n\n");
  const auto place = open_.emplace(open_.end());
  const absl::Cleanup close = [&] { open_.erase(place); };
  Stream& stream = *place;
  stream.token = &token;
  stream.exchange = &request;
  const Readers::Work read = [&](CacheReader& reader) { return ReadStart(stream, reader); };
  CO_ASSIGN_OR_RETURN(HttpAnswer start, co_await readers_.Run(read));
  stream.has_started = true;
  CO_RETURN_IF_ERROR(request.OpenStream(std::move(start), [&stream] { stream.End(); }));
  while (!stream.is_over) {
    const Status waited = co_await context_.scope.Wait(stream.ended, kHeartbeat);
    if (!waited.ok()) break;
    if (!stream.is_over && !request.Write(kComment)) ++dropped_;
  }
  request.End();
  co_return OkStatus();
}

}  // namespace cellsync
