// libstdc++ turns the chars of a path into Windows's wide characters by the C locale, though it
// gives them back as UTF-8, and MinGW's C library has no locale for UTF-8. The linker puts this in
// place of that conversion, std::codecvt<wchar_t, char, mbstate_t>::do_in.
#include <codecvt>

extern "C" std::codecvt_base::result __wrap__ZNKSt7codecvtIwciE5do_inERiPKcS3_RS3_PwS5_RS5_(
    const void* /*facet*/, std::mbstate_t& state, const char* from, const char* from_end,
    const char*& from_next, wchar_t* to, wchar_t* to_end, wchar_t*& to_next) {
  return std::codecvt_utf8_utf16<wchar_t>().in(state, from, from_end, from_next, to, to_end,
                                               to_next);
}
