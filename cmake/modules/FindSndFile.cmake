include(${CMAKE_CURRENT_LIST_DIR}/PlainLibrary.cmake)
wick_find_plain_library(SndFile SndFile::sndfile sndfile.h sndfile)
