include(${CMAKE_CURRENT_LIST_DIR}/PlainLibrary.cmake)
wick_find_plain_library(utf8proc utf8proc::utf8proc utf8proc.h utf8proc)
