include(${CMAKE_CURRENT_LIST_DIR}/PlainLibrary.cmake)
wick_find_plain_library(LibEdit LibEdit::edit histedit.h edit)
