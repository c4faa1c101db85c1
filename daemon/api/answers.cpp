#include "daemon/api/answers.h"

#include <nlohmann/json.hpp>

namespace cellsync {

HttpAnswer JsonAnswer(std::string json, int status) {
  return {.status = status, .body = std::move(json += '\n'), .content_type = "application/json"};
}

HttpAnswer Problem(int status, std::string_view detail, std::string_view id) {
  nlohmann::ordered_json problem = {
      {"title", ReasonPhrase(status)}, {"status", status}, {"detail", detail}};
  if (!id.empty()) problem["id"] = id;
  HttpAnswer answer =
      JsonAnswer(problem.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace), status);
  answer.content_type = "application/problem+json";
  if (status == 401) answer.headers.emplace_back("WWW-Authenticate", "Bearer");
  if (status == 503) answer.headers.emplace_back("Retry-After", "1");
  return answer;
}

HttpAnswer ProblemOf(const Status& error) {
  if (IsInvalid(error) || IsTooLarge(error) || IsUnsure(error)) return Problem(400, Message(error));
  if (absl::IsPermissionDenied(error)) return Problem(403, Message(error));
  return Problem(IsAnswerNo(error) ? 404 : 503, Message(error));
}

}  // namespace cellsync
