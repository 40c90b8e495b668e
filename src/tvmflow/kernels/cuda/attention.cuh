// softmax(queries @ keys * scale + mask) @ values for one block's queries, with no score in global memory.
// A warp has ROWS queries. A lane scores KEYS keys at a time, and sums FEATURES features of the result.
#pragma once
#include <common.cuh>

template <class Operation> INLINE float across_warp(Operation, float value) {
#pragma unroll
  for (int distance = 1; distance < 32; distance *= 2) value = Operation::of(value, __shfl_xor_sync(~0u, value, distance));
  return value;
}

// Neighbouring threads take neighbours along a line, or with ACROSS neighbouring lines.
template <int THREADS, int LINES, int LENGTH, bool ACROSS, int PITCH, class Read>
INLINE void fill(float (*tile)[PITCH], Read read) {
  static_assert(LINES * LENGTH % THREADS == 0);
#pragma unroll 8
  for (int round = 0; round < LINES * LENGTH / THREADS; round++) {
    unsigned at = round * THREADS + threadIdx.x;
    int line = ACROSS ? at % LINES : at / LENGTH, place = ACROSS ? at / LINES : at % LENGTH;
    tile[line][place] = read(line, place);
  }
}

// The readers give 0 past an operand's end. `score(row, key, product)` gives -infinity past the last key.
template <int WARPS, int ROWS, int KEYS, int FEATURES, bool KEYS_ACROSS, bool DROPS_NAN, class Query, class Key,
          class Value, class Score, class Store>
INLINE void attend(int depth, int count, Query query, Key key, Value value, Score score, Store store) {
  constexpr int THREADS = 32 * WARPS, SPAN = 32 * KEYS;
  // A pitch of 36 lets eight lanes read a quad of their keys without a conflict.
  __shared__ __align__(16) float queries[WARPS * ROWS][32], keys[SPAN][36], weights[WARPS * ROWS][SPAN];
  __shared__ float values[SPAN][32 * FEATURES];
  int lane = threadIdx.x % 32, first_row = threadIdx.x / 32 * ROWS;
  float peaks[ROWS], totals[ROWS] = {}, sums[ROWS][FEATURES] = {};
#pragma unroll
  for (int r = 0; r < ROWS; r++) peaks[r] = -INFINITE;

  for (int first = 0; first < count; first += SPAN) {
    float products[ROWS][KEYS] = {};
    for (int start = 0; start == 0 || start < depth; start += 32) {
      __syncthreads();
      fill<THREADS, WARPS * ROWS, 32, false>(queries, [&](int row, int k) { return query(row, start + k); });
      fill<THREADS, SPAN, 32, KEYS_ACROSS>(keys, [&](int at, int k) { return key(first + at, start + k); });
      if (start == 0)
        fill<THREADS, SPAN, 32 * FEATURES, false>(values, [&](int at, int f) { return value(first + at, f); });
      __syncthreads();
#pragma unroll 2
      for (int k = 0; k < 32; k += 4)
#pragma unroll
        for (int j = 0; j < KEYS; j++) {
          float4 b = *(float4*)&keys[32 * j + lane][k];
#pragma unroll
          for (int r = 0; r < ROWS; r++) {
            float4 a = *(float4*)&queries[first_row + r][k];
            products[r][j] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, products[r][j]))));
          }
        }
    }

#pragma unroll
    for (int r = 0; r < ROWS; r++) {
      float peak = peaks[r];
#pragma unroll
      for (int j = 0; j < KEYS; j++)
        peak = larger(peak, products[r][j] = score(first_row + r, first + 32 * j + lane, products[r][j]));
      peak = across_warp(Max(), peak);
      // While every key is masked, each weight is 0.
      float base = peak == -INFINITE ? 0 : peak, shrinking = expf(peaks[r] - base);
      peaks[r] = peak, totals[r] *= shrinking;
#pragma unroll
      for (int f = 0; f < FEATURES; f++) sums[r][f] *= shrinking;
#pragma unroll
      for (int j = 0; j < KEYS; j++) totals[r] += weights[first_row + r][32 * j + lane] = expf(products[r][j] - base);
    }
    __syncwarp();
#pragma unroll 2
    for (int at = 0; at < SPAN; at += 4)
#pragma unroll
      for (int f = 0; f < FEATURES; f++) {
        int own = 32 * f + lane;
        float4 b = make_float4(values[at][own], values[at + 1][own], values[at + 2][own], values[at + 3][own]);
#pragma unroll
        for (int r = 0; r < ROWS; r++) {
          float4 a = *(float4*)&weights[first_row + r][at];
          sums[r][f] = fmaf(a.w, b.w, fmaf(a.z, b.z, fmaf(a.y, b.y, fmaf(a.x, b.x, sums[r][f]))));
        }
      }
  }

#pragma unroll
  for (int r = 0; r < ROWS; r++) {
    float total = across_warp(Sum(), totals[r]);
    bool is_dropped = count == 0 || (DROPS_NAN && !(total > 0));
#pragma unroll
    for (int f = 0; f < FEATURES; f++) store(first_row + r, 32 * f + lane, is_dropped ? 0 : sums[r][f] / total);
  }
}
