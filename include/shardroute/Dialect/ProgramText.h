// Programs as editors save them.
#pragma once

#include <string>
#include <string_view>

namespace shardroute {

/// The text in UTF-8 without a byte-order mark, if it has one. Anything else is left as it is.
std::string withoutByteOrderMark(std::string_view text);

} // namespace shardroute
