#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/generation/chat_request.h"
#include "server/generation/responder.h"

namespace wick::server {

/// Answers a chat with one reply, as a row of blocks: runs of reasoning or of text, and calls.
class BlockResponder : public Responder {
 protected:
  /// Its text is all that it has had so far.
  using Block = ReplyEvent;

  /// Throws a 400 if the model cannot answer the request.
  BlockResponder(std::shared_ptr<Exchange> exchange, std::shared_ptr<const ServedModel> served,
                 const ChatRequest& request);

  /// Adds an event to the stream. Without one, it does nothing.
  void send(std::string_view type, std::string_view members);
  /// Ends the stream, or else answers with `whole`.
  void conclude(HttpResponse whole);
  /// The stop string that ended the reply, or nothing.
  const std::string& found_stop() const { return text_->found_stop(); }

 private:
  /// Comes first, once the usage of the prompt is known or the reply has failed.
  virtual void begin_reply() = 0;
  virtual bool shows_reasoning() const { return true; }
  virtual void open_block(const Block& block) = 0;
  /// With more of its text, or all of a call's arguments.
  virtual void extend_block(const Block& block, std::string_view piece) = 0;
  virtual void close_block(const Block& block, bool is_cut_off) = 0;
  // One of these comes last, and concludes.
  virtual void end_reply(FinishReason reason) = 0;
  virtual void fail_reply(const ApiError& error) = 0;

  bool write_token(std::size_t index, const GenerationService::Delta& delta) final;
  void write_failure(const ApiError& error) final;
  void add_to_block(const ReplyEvent& event);
  void end_block(bool is_cut_off);

  std::optional<ReplyReader> reader_;
  std::shared_ptr<const ReplyText> text_;
  std::optional<Block> block_;
  /// Those of one token leave together.
  std::string events_;
};

}  // namespace wick::server
