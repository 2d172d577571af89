target_sources(wick_server PRIVATE
  call_parser.cpp
  chat.cpp
  chat_request.cpp
  choice.cpp
  completion_request.cpp
  completions.cpp
  dialect.cpp
  field.cpp
  logprobs.cpp
  reply_options.cpp
  reply_parser.cpp
  responder.cpp
  routes.cpp
  served_model.cpp
  wire.cpp)
