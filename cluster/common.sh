# What the benchmarks of this folder share.

here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")

usage() {
    sed -n '2s/^# /usage: /p' "$0" >&2
    exit 2
}

# Runs a command, whose warnings about shared cores are shown only if it fails.
hushed() {
    local said
    { said=$("$@" 2>&1 >&3 3>&-); } 3>&1 || { echo "$said" >&2 && return 1; }
}

# Turns the CSV of bench or compare into lines of "collective/algorithm/bytes microseconds".
latencies() {
    sed 's/"[^"]*"//g' | awk -F, '
        NR == 1 { for (i = 1; i <= NF; i++) at[$i] = i; next }
        { print $at["collective"] "/" $at["algorithm"] "/" $at["bytes"], $at["latency_us"] }'
}

# Gives the median of each key, from lines of "key number".
medians() {
    LC_ALL=C sort -k1,1V -k2,2g | awk '
        function flush() { if (n) print key, all[int((n + 1) / 2)]; n = 0 }
        NR == 1 || $1 != key { flush(); key = $1 }
        { all[++n] = $2 }
        END { flush() }'
}
