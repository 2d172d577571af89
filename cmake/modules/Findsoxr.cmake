include(${CMAKE_CURRENT_LIST_DIR}/PlainLibrary.cmake)
wick_find_plain_library(soxr soxr::soxr soxr.h soxr)
