#include "core/journal/chain.h"

#include "core/journal/codec.h"
#include "core/journal/journal.pb.h"

namespace cellsync {
namespace {

constexpr uint32_t kMagic = 0x4C4C4543;
constexpr uint32_t kFormat = 2;

journal::Record Header(uint64_t installation, uint64_t claim, uint64_t number) {
  journal::Record record;
  record.set_magic(kMagic);
  record.set_format(kFormat);
  record.set_installation(installation);
  record.set_claim(claim);
  record.set_number(number);
  return record;
}

bool ParseOwn(const std::string& bytes, journal::Record& record) {
  return record.ParseFromString(bytes) && record.magic() == kMagic;
}

}  // namespace

std::string ClaimRecord(uint64_t installation, uint64_t claim) {
  return Header(installation, claim, 0).SerializeAsString();
}

bool IsClaim(const std::string& record) {
  journal::Record parsed;
  return ParseOwn(record, parsed) && parsed.number() == 0;
}

Framed FrameEntry(const Model& model, const Entry& entry, uint64_t id, const Position& from,
                  const JournalSizes& sizes) {
  const std::string bytes = EncodeEntry(model, entry, sizes.whole_row_bytes);
  const size_t record_bytes = sizes.record_bytes;
  Framed framed{.records = {}, .to = from};
  framed.to.entry = id;
  for (size_t start = 0; start == 0 || start < bytes.size(); start += record_bytes) {
    journal::Record record = Header(from.installation, from.claim, ++framed.to.number);
    ++framed.to.offset;
    record.set_piece(bytes.substr(start, record_bytes));
    record.set_more(start + record_bytes < bytes.size());
    record.set_entry(id);
    record.set_planned_on(from.entry);
    framed.records.push_back(record.SerializeAsString());
  }
  return framed;
}

StatusOr<std::optional<Step>> Chain::Feed(const JournalRecord& record) {
  journal::Record header;
  const bool own = ParseOwn(record.bytes, header);
  if (own && header.format() > kFormat) {
    return Unsafe("journal record {} has format {}, which needs a newer cellsync", record.offset,
                  header.format());
  }
  if (!found_start_) {
    found_start_ = own && record.offset == position_.offset && header.claim() == position_.claim &&
                   header.number() == position_.number;
    if (found_start_) return std::nullopt;
    return absl::DataLossError(
        fmt::format("record {} is not the one that was there", position_.offset));
  }
  if (!own) return std::nullopt;

  Step step{.from = position_, .to = position_};
  if (header.number() == 0) {
    if (header.installation() != position_.installation) {
      return absl::DataLossError(
          fmt::format("record {} belongs to another installation", record.offset));
    }
    // A claim that was sent twice starts no second term.
    if (header.claim() == position_.claim) return std::nullopt;
  } else {
    if (header.claim() != position_.claim || header.number() != number_ + 1) return std::nullopt;
    ++number_;
    pieces_ += header.piece();
    if (header.more()) return std::nullopt;
    if (header.planned_on() != position_.entry) {
      return absl::DataLossError(
          fmt::format("the entry at {} was planned on another entry", record.offset));
    }
    ASSIGN_OR_RETURN(Entry entry, DecodeEntry(model_, pieces_));
    step.entry = std::make_shared<const Entry>(std::move(entry));
    step.to.entry = header.entry();
  }
  pieces_.clear();
  RETURN_IF_ERROR(CheckEnters(step));
  step.to.parts = 0;
  step.to.entered = 0;
  step.to.offset = record.offset;
  step.to.claim = header.claim();
  step.to.number = number_ = header.number();
  position_ = step.to;
  return step;
}

// A position that is partway through an entry is continued only by that one.
Status Chain::CheckEnters(const Step& step) const {
  if (position_.parts == 0) return OkStatus();
  if (step.to.entry == position_.entered && position_.parts < step.Parts()) return OkStatus();
  return absl::DataLossError(fmt::format("another entry follows record {}", position_.offset));
}

}  // namespace cellsync
