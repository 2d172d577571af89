target_sources(wick_server PRIVATE
  connection.cpp exchange.cpp http_server.cpp multipart.cpp outbox.cpp request_reader.cpp
  response_writer.cpp syntax.cpp)
