target_sources(wick_server PRIVATE errors.cpp json_text.cpp status_routes.cpp)
