// 16-bit floats, rounded to the nearest.
#include <stdint.h>
#include <string.h>

template <class To, class From> To bits_as(From from) {
  To to;
  return memcpy(&to, &from, sizeof to), to;
}
inline uint16_t to_float16(float x) { return bits_as<uint16_t>(_Float16(x)); }
inline float from_float16(uint16_t bits) { return bits_as<_Float16>(bits); }
inline uint16_t to_bfloat16(float x) {
  uint32_t bits = bits_as<uint32_t>(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}
inline float from_bfloat16(uint16_t bits) { return bits_as<float>(uint32_t(bits) << 16); }
inline float truncated_to_tf32(float x) { return bits_as<float>(bits_as<uint32_t>(x) & ~0x1FFFu); }
