// One block's tile of a matrix product. Both operands pass through shared memory, STEP of their depth at a time and
// several steps ahead. Each is a set of lines (rows on the left, columns on the right) that run along the depth.
#pragma once
#include <common.cuh>

constexpr int STEP = 32;

// How an operand is copied: in pieces of 16 bytes or of one value, and whether neighbouring threads take other lines.
template <class T, int LINES, bool IS_WIDE, bool IS_ACROSS> struct Operand {
  static constexpr int WIDTH = IS_WIDE ? 16 / sizeof(T) : 1, ALONG = STEP / WIDTH, PIECES = LINES * ALONG;
  static constexpr int BYTES = LINES * STEP * sizeof(T);

  // A line of floats fills all the banks, so its quads are permuted: eight lines then read one quad without a conflict.
  static INLINE T* at(char* tile, int line, int k) {
    return (T*)tile + line * STEP + (sizeof(T) == 4 ? k ^ (line & 7) << 2 : k);
  }

  template <int THREADS, class Visit> static INLINE void each_piece(Visit visit) {
    constexpr int UNROLLED = IS_WIDE ? 16 : 4;
#pragma unroll UNROLLED
    for (int round = 0; round < (PIECES + THREADS - 1) / THREADS; round++) {
      unsigned piece = round * THREADS + threadIdx.x;
      if (PIECES % THREADS == 0 || piece < PIECES)
        visit(IS_ACROSS ? piece % LINES : piece / ALONG, (IS_ACROSS ? piece / LINES : piece % ALONG) * WIDTH);
    }
  }

  // `offset(line, k)` is the place of a value in `data`, or -1 for a zero.
  template <int THREADS, class Offset> static INLINE void fetch(char* tile, const T* data, Offset offset, int first) {
    each_piece<THREADS>([&](int line, int k) {
      int place = offset(line, first + k);
      copy_async<WIDTH * sizeof(T)>(at(tile, line, k), data + max(place, 0), place >= 0);
    });
  }

  // Each thread changes the pieces that it has copied, which needs no barrier. Padding stays zero.
  template <int THREADS, class Offset, class Change>
  static INLINE void change(char* tile, Offset offset, int first, Change changed) {
    each_piece<THREADS>([&](int line, int k) {
      if (offset(line, first + k) < 0) return;
      if constexpr (IS_WIDE) {
        float4* quad = (float4*)at(tile, line, k);
        *quad = make_float4(changed(quad->x), changed(quad->y), changed(quad->z), changed(quad->w));
      } else {
        *at(tile, line, k) = changed(*at(tile, line, k));
      }
    });
  }
};

// A warp's ROWS x COLUMNS sums on tensor cores. Any order of the depth will do if both sides keep to it,
// so lane 4g + t takes 8 neighbours from 8t on, which are two loads at most.
template <class Format, int ROWS, int COLUMNS> struct Warp {
  static constexpr int SUMS = ROWS * COLUMNS / 32, PACKED = 4 / sizeof(typename Format::Element), WORDS = 8 / PACKED;
  float sums[SUMS] = {};

  static INLINE int row(int lane, int sum) { return sum / (COLUMNS / 2) * 16 + sum / 2 % 2 * 8 + lane / 4; }
  static INLINE int column(int lane, int sum) { return sum % (COLUMNS / 2) / 4 * 8 + lane % 4 * 2 + sum % 2; }

  template <class Left> static INLINE void load_row(unsigned* words, char* tile, int line, int k) {
    float4 first = *(float4*)Left::at(tile, line, k), second = *(float4*)Left::at(tile, line, k + 4);
    float values[] = {first.x, first.y, first.z, first.w, second.x, second.y, second.z, second.w};
#pragma unroll
    for (int word = 0; word < WORDS; word++) words[word] = Format::pack(values + word * PACKED);
  }

  template <class Left, class Right> INLINE void add(char* left, char* right, int first_row, int first_column, int lane) {
    int line = lane / 4, k = lane % 4 * 8;
    unsigned b[COLUMNS / 8][WORDS];
#pragma unroll
    for (int j = 0; j < COLUMNS / 8; j++)
#pragma unroll
      for (int word = 0; word < WORDS; word += 4) {
        uint4 quad = *(uint4*)Right::at(right, first_column + 8 * j + line, k + word);
        b[j][word] = quad.x, b[j][word + 1] = quad.y, b[j][word + 2] = quad.z, b[j][word + 3] = quad.w;
      }
#pragma unroll
    for (int i = 0; i < ROWS / 16; i++) {
      unsigned upper[WORDS], lower[WORDS];
      load_row<Left>(upper, left, first_row + 16 * i + line, k);
      load_row<Left>(lower, left, first_row + 16 * i + 8 + line, k);
#pragma unroll
      for (int w = 0; w < WORDS; w += 2)
#pragma unroll
        for (int j = 0; j < COLUMNS / 8; j++)
          Format::multiply(sums + i * (COLUMNS / 2) + 4 * j, upper[w], lower[w], upper[w + 1], lower[w + 1], b[j][w],
                           b[j][w + 1]);
    }
  }
};

// The same in float32, with the lanes as 4 rows of 8.
template <int ROWS, int COLUMNS> struct Warp<Float32, ROWS, COLUMNS> {
  static constexpr int SUMS = ROWS * COLUMNS / 32, ACROSS = COLUMNS / 8;
  float sums[SUMS] = {};

  static INLINE int row(int lane, int sum) { return sum / ACROSS * 4 + lane / 8; }
  static INLINE int column(int lane, int sum) { return sum % ACROSS * 8 + lane % 8; }

  template <class Left, class Right> INLINE void add(char* left, char* right, int first_row, int first_column, int lane) {
    constexpr int UNROLLED = SUMS > 16 ? 2 : 8;
#pragma unroll UNROLLED
    for (int k = 0; k < STEP; k += 4) {
      float4 b[ACROSS];
#pragma unroll
      for (int j = 0; j < ACROSS; j++) b[j] = *(float4*)Right::at(right, first_column + column(lane, j), k);
#pragma unroll
      for (int first = 0; first < SUMS; first += ACROSS) {
        float4 a = *(float4*)Left::at(left, first_row + row(lane, first), k);
#pragma unroll
        for (int j = 0; j < ACROSS; j++) {
          float& sum = sums[first + j];
          sum = fmaf(a.w, b[j].w, fmaf(a.z, b[j].z, fmaf(a.y, b[j].y, fmaf(a.x, b[j].x, sum))));
        }
      }
    }
  }
};

struct Unchanged {};
template <class T> constexpr bool changes = true;
template <> constexpr bool changes<Unchanged> = false;

// Sums `steps` steps from the depth `first` on, and calls `store(row, column, sum)` with neighbours along a row.
template <class Format, int ROWS, int COLUMNS, int WARPS_DOWN, int WARPS_ACROSS, int STAGES, class Left, class Right,
          class LeftOffset, class Prologue, class RightOffset, class Store>
INLINE void multiply_tile(const float* left, LeftOffset left_offset, Prologue prologue,
                          const typename Format::Element* right, RightOffset right_offset, int first, int steps,
                          Store store) {
  constexpr int THREADS = 32 * WARPS_DOWN * WARPS_ACROSS, STAGE = Left::BYTES + Right::BYTES, PITCH = COLUMNS + 8;
  constexpr int BYTES = STAGES * STAGE > 4 * ROWS * PITCH ? STAGES * STAGE : 4 * ROWS * PITCH;
  __shared__ float4 memory[BYTES / 16];
  int lane = threadIdx.x % 32, number = threadIdx.x / 32;
  int first_row = number / WARPS_ACROSS * (ROWS / WARPS_DOWN);
  int first_column = number % WARPS_ACROSS * (COLUMNS / WARPS_ACROSS);
  Warp<Format, ROWS / WARPS_DOWN, COLUMNS / WARPS_ACROSS> warp;

  auto stage = [&](int step) { return (char*)memory + unsigned(step) % STAGES * STAGE; };
  // The first turns only fetch. Each turn commits one group, so that a count tells which have arrived.
#pragma unroll 1
  for (int step = 1 - STAGES; step < steps; step++) {
    if (step >= 0) {
      wait_for_copies<STAGES - 2>();
      if constexpr (changes<Prologue>)
        Left::template change<THREADS>(stage(step), left_offset, first + step * STEP, prologue);
      // After it this step is whole, and nobody reads the last one's stage any more.
      __syncthreads();
    }
    if (int ahead = step + STAGES - 1; ahead < steps) {
      Left::template fetch<THREADS>(stage(ahead), left, left_offset, first + ahead * STEP);
      Right::template fetch<THREADS>(stage(ahead) + Left::BYTES, right, right_offset, first + ahead * STEP);
    }
    commit_copies();
    if (step >= 0) warp.template add<Left, Right>(stage(step), stage(step) + Left::BYTES, first_row, first_column, lane);
  }

  float* results = (float*)memory;
  __syncthreads();
#pragma unroll
  for (int sum = 0; sum < warp.SUMS; sum++)
    results[(first_row + warp.row(lane, sum)) * PITCH + first_column + warp.column(lane, sum)] = warp.sums[sum];
  __syncthreads();
#pragma unroll 4
  for (int round = 0; round < ROWS * COLUMNS / THREADS; round++) {
    unsigned at = round * THREADS + threadIdx.x;
    store(at / COLUMNS, at % COLUMNS, results[at / COLUMNS * PITCH + at % COLUMNS]);
  }
}
