include(${CMAKE_CURRENT_LIST_DIR}/PlainLibrary.cmake)
wick_find_plain_library(PCRE2 PCRE2::8BIT pcre2.h pcre2-8)
