"""The processor features that LLVM may use unasked, and what Linux calls them. Needs no compiler."""

from collections.abc import Iterable


def _table(text: str) -> dict[str, str]:
    return {entry.partition("=")[0]: entry.rpartition("=")[2] for entry in text.split()}


# LLVM's name, then that of /proc/cpuinfo where it differs. Left out are tuning hints, system instructions and
# those that only an intrinsic reaches: virtual machines often hide them, and no kernel can hold them.
LINUX_NAMES = {
    "x86_64": _table(
        """sse3=pni ssse3 sse4.1=sse4_1 sse4.2=sse4_2 sse4a crc32=sse4_2 popcnt cx16 sahf=lahf_lm movbe lzcnt=abm
        bmi=bmi1 bmi2 adx tbm xop fma4 prfchw=3dnowprefetch pclmul=pclmulqdq vpclmulqdq gfni avx avx2 fma f16c
        avxvnni=avx_vnni avx512f avx512bw avx512cd avx512dq avx512vl avx512ifma avx512vbmi avx512vbmi2=avx512_vbmi2
        avx512vnni=avx512_vnni avx512bitalg=avx512_bitalg avx512vpopcntdq=avx512_vpopcntdq avx512bf16=avx512_bf16
        avx512fp16=avx512_fp16"""
    ),
    "aarch64": _table(
        """fp-armv8=fp neon=asimd fullfp16=asimdhp fp16fml=asimdfhm dotprod=asimddp rdm=asimdrdm lse=atomics
        lse2=uscat crc=crc32 rcpc=lrcpc rcpc-immo=ilrcpc rcpc3=lrcpc3 complxnum=fcma jsconv=jscvt flagm
        altnzcv=flagm2 fptoint=frint bf16 i8mm cssc mops hbc faminmax lut sve sve2 sve-bitperm=svebitperm
        sve-b16b16=sveb16b16 sme sme2"""
    ),
}
# LLVM could use these too, but builds go without: Linux does not report them, so no load could check, or they are
# Arm's cryptography, which a processor's name implies and boards such as the Raspberry Pi 4 lack.
AVOIDED = {
    "x86_64": _table(
        """avxifma avxneconvert avxvnniint8 avxvnniint16 avx10.1 avx10.2 cmpccxadd movrs prefetchi
        egpr push2pop2 ppx ndd ccmp cf nf zu"""
    ),
    "aarch64": _table("aes sha3 sve-aes sve-sha3 sve2p1 sve2p2 sme2p1 sme2p2 cmpbr fprcvt lse128 lsfe cpa"),
}


def from_flags(architecture: str, flags: Iterable[str]) -> tuple[str, ...]:
    """In LLVM's spelling, the features among the flags of /proc/cpuinfo."""
    present = set(flags)
    return tuple(feature for feature, flag in LINUX_NAMES.get(architecture, {}).items() if flag in present)
