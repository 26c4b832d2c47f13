/* exp, log, sine and powers on vectors, to about 1e-15. Unless `fused`, every CPU gives the same
 * bits. */
#pragma once

#include "common/simd.h"

INLINE Doubles multiply_add(bool fused, Doubles a, Doubles b, Doubles c) {
    return fused ? fma_doubles(a, b, c) : a * b + c;
}

/* The polynomial with an even `count` of `terms`, lowest first, in two chains for speed. */
INLINE Doubles polynomial(bool fused, Doubles x, const double *terms, int count) {
    Doubles square = x * x, even = doubles_of(terms[count - 2]), odd = doubles_of(terms[count - 1]);
    UNROLLED for (int i = count - 4; i >= 0; i -= 2) {
        even = multiply_add(fused, even, square, doubles_of(terms[i]));
        odd = multiply_add(fused, odd, square, doubles_of(terms[i + 1]));
    }
    return multiply_add(fused, odd, x, even);
}

/* log 2, split so that a whole multiple of the first part is exact. */
static const double LOG2_HIGH = 0x1.62e42fee00000p-1, LOG2_LOW = 0x1.a39ef35793c76p-33;

/* Gives 0 below about -708 and for NaN, and infinity above about 709. */
INLINE Doubles exp_doubles(bool fused, Doubles x) {
    static const double taylor[] = {1,          1,           1. / 2,       1. / 6,
                                    1. / 24,    1. / 120,    1. / 720,     1. / 5040,
                                    1. / 40320, 1. / 362880, 1. / 3628800, 1. / 39916800};
    x = min_doubles(max_doubles(x, doubles_of(-709)), doubles_of(710));
    Doubles shifted = multiply_add(fused, x, doubles_of(0x1.71547652b82fep0), doubles_of(ROUNDER));
    Doubles twos = shifted - ROUNDER;
    Doubles rest = multiply_add(fused, twos, doubles_of(-LOG2_HIGH), x);
    rest = multiply_add(fused, twos, doubles_of(-LOG2_LOW), rest);
    return polynomial(fused, rest, taylor, 12) * (Doubles)(((Bits64)shifted + 1023) << 52);
}

/* For x up to 0, to 2e-7 in half the steps. Gives 0 below about -708 and for NaN. */
INLINE Doubles rough_exp_doubles(Doubles x) {
    static const double taylor[] = {1, 1, 1. / 2, 1. / 6, 1. / 24, 1. / 120, 1. / 720};
    x = max_doubles(x, doubles_of(-709));
    Doubles shifted = fma_doubles(x, doubles_of(0x1.71547652b82fep0), doubles_of(ROUNDER + 1023));
    Doubles rest = fma_doubles(shifted - (ROUNDER + 1023), doubles_of(-LOG2_HIGH - LOG2_LOW), x);
    Doubles sum = doubles_of(taylor[6]);
    UNROLLED for (int i = 5; i >= 0; i--) sum = fma_doubles(sum, rest, doubles_of(taylor[i]));
    return sum * (Doubles)((Bits64)shifted << 52);
}

/* For positive, finite x. */
INLINE Doubles log_doubles(bool fused, Doubles x) {
    static const double atanh[] = {2,       2. / 3,  2. / 5,  2. / 7,  2. / 9,
                                   2. / 11, 2. / 13, 2. / 15, 2. / 17, 2. / 19};
    /* x = 2^twos * rest, with rest between sqrt(1/2) and sqrt(2). */
    const uint64_t one = 0x3ff0000000000000, root_half = 0x3fe6a09e667f3bcd;
    Longs subnormal = (Longs)(x < DBL_MIN);
    x = choose(subnormal, x * 0x1p64, x);
    Bits64 exponent = ((Bits64)x + (one - root_half)) >> 52;
    Doubles rest = (Doubles)((Bits64)x - (exponent << 52) + one);
    Doubles twos = (Doubles)(exponent + (Bits64)doubles_of(ROUNDER)) - (ROUNDER + 1023);
    twos -= (Doubles)(subnormal & (Longs)doubles_of(64));
    Doubles ratio = (rest - 1) / (rest + 1);
    Doubles small = ratio * polynomial(fused, ratio * ratio, atanh, 10) + twos * LOG2_LOW;
    return twos * LOG2_HIGH + small;
}

/* sin(x pi / 2), for x from 0 to 1. */
INLINE Doubles quarter_sine_doubles(Doubles x) {
    Doubles angle = x * 0x1.921fb54442d18p0, square = angle * angle, rest = doubles_of(1);
    UNROLLED for (int n = 20; n > 0; n -= 2) rest = 1 - rest * square * (1. / (n * (n + 1)));
    return angle * rest;
}

typedef struct {
    double value;
    unsigned whole; /* the value if it is a small whole number, otherwise 0 */
} Exponent;

INLINE Exponent exponent_of(double value) {
    bool whole = value >= 1 && value <= 64 && value == (unsigned)value;
    return (Exponent){value, whole ? (unsigned)value : 0};
}

/* For x >= 0 and a positive exponent. */
INLINE Doubles power_doubles(bool fused, Doubles x, Exponent exponent) {
    if (!exponent.whole) {
        Doubles result = exp_doubles(fused, exponent.value * log_doubles(fused, x));
        return choose((Longs)(x > 0) & (Longs)(x < INFINITY), result, x);
    }
    unsigned left = exponent.whole;
    for (; !(left & 1); left >>= 1) x *= x;
    Doubles result = x;
    while (left >>= 1) {
        x *= x;
        if (left & 1) result *= x;
    }
    return result;
}
