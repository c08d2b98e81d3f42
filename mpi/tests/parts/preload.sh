# The preload library under a C program, which checks every byte itself.

"$MPICC" -O1 -Wall -Werror -pthread mpi/preload/tests/c/*.c -o "$work/cases"
declare -a preloaded=(LD_PRELOAD="$work/libgatherkit_preload.so" GATHERKIT_VERBOSE=1)

# tally_is_as_expected [REASON]: the program prints how many of its calls should have been served,
# but for those passed on with a reason that matches.
tally_is_as_expected() {
    local -i served passed excused
    read -r _ served _ _ _ _ passed < <(grep '^served' "$work/out")
    excused=$(awk -v reason="passed on: (${1:-$})" '$0 ~ reason { sum += $2 } END { print sum + 0 }' "$work/err")
    printed "^gatherkit: rank 0 served $((served - excused)) calls and passed on $((passed + excused))\$"
}

declare -a at_once=("${preloaded[@]}" GATHERKIT_SERVE_AFTER=0)
for ranks in 1 2 3; do
    run $ranks "${at_once[@]}" "$work/cases" layouts datatypes errors erroneous beside communicators
    tally_is_as_expected 'a block is empty'
done
printed 'MPI_Gatherv +linear, with no plan'
printed 'MPI_Allgatherv +direct, with no plan'
printed 'MPI_Allgather +passed on: an intercommunicator'

# Here the library gets the gathers, and its own fail on some of the datatypes and errors.
run 5 "${at_once[@]}" GATHERKIT_RANKS_PER_NODE=3 "$work/cases" layouts beside communicators
tally_is_as_expected 'a block is empty|a gather over several'
printed 'MPI_Gatherv +passed on: a gather over several nodes'
printed 'MPI_Allgather +passed on: a block is empty'

# These programs count on buffering, so they first show that the library alone runs them.
for ranks in 2 3; do
    if ((ranks > 2)) && "$MPIEXEC" --version | grep -q Intel; then
        echo "skipped: ahead on $ranks ranks, since Intel's own MPI_Gatherv waits for the root"
        continue
    fi
    run $ranks "$work/cases" ahead
    run $ranks "${preloaded[@]}" GATHERKIT_SERVE_AFTER=$((10 * (3 - ranks))) "$work/cases" ahead
    tally_is_as_expected 'a block is empty|no allgather has opened|the communicator has had few'
    printed 'MPI_Gatherv +passed on: no allgather has opened the communicator'
done

run 3 "${preloaded[@]}" GATHERKIT_SERVE_AFTER=10 "$work/cases" waiting
tally_is_as_expected
run 3 "${preloaded[@]}" "$work/cases" beside
printed 'rank 0 served 0 calls'
printed 'passed on: the communicator has had few calls'

for algorithm in hierarchical qsnet; do
    run 6 "${preloaded[@]}" GATHERKIT_RANKS_PER_NODE=2 GATHERKIT_ALGORITHM=$algorithm "$work/cases" layouts datatypes errors
    tally_is_as_expected
    printed "MPI_Gatherv +$algorithm"
    printed "MPI_Allgather +$algorithm"
done

run 4 "${preloaded[@]}" 'GATHERKIT_ALGORITHM= Bruck:Radix=3' GATHERKIT_VERBOSE=2 "$work/cases" layouts
printed 'MPI_Allgatherv +bruck:radix=3'
printed 'MPI_Gather +passed on: `bruck:radix=3` is not for this collective'
printed '^gatherkit: rank 3 served'

run 17 "${preloaded[@]}" GATHERKIT_RANKS_PER_NODE=6 "$work/cases" layouts
printed 'MPI_Allgatherv +passed on: the counts keep changing'

sed 's/^nodes = 16/nodes = 1/; s/^ranks = 64/ranks = 3/' tests/fixtures/tuning-v1.toml >"$work/tuning.toml"
run 3 "${preloaded[@]}" GATHERKIT_TUNING="$work/tuning.toml" "$work/cases" layouts
tally_is_as_expected
printed 'MPI_Gatherv +linear:window=8'
printed 'MPI_Allgather +bruck:radix=4'
printed 'MPI_Allgather +ring'

run 3 "${preloaded[@]}" GATHERKIT_SCHEDULE=tests/fixtures/line.xml "$work/cases" layouts
printed 'MPI_Allgatherv +schedule'
printed 'MPI_Gather +passed on: `schedule` is not for this collective'

run 2 "${preloaded[0]}" "$work/cases" datatypes
! grep -q gatherkit "$work/err" || fail 'it printed without GATHERKIT_VERBOSE'

declare -a cases=("$work/cases" errors)
refused 'GATHERKIT_ALGORITHM: .*did you mean `ring`' 1 "${preloaded[@]}" GATHERKIT_ALGORITHM=rign "${cases[@]}"
refused 'GATHERKIT_ALGORITHM: `radix` of `bruck`' 1 "${preloaded[@]}" GATHERKIT_ALGORITHM=bruck:radix=0 "${cases[@]}"
refused 'GATHERKIT_TUNING: .*missing.toml' 1 "${preloaded[@]}" GATHERKIT_TUNING=missing.toml "${cases[@]}"
refused 'GATHERKIT_SCHEDULE: missing.json' 1 "${preloaded[@]}" GATHERKIT_SCHEDULE=missing.json "${cases[@]}"
refused 'GATHERKIT_RANKS_PER_NODE is `0`' 1 "${preloaded[@]}" GATHERKIT_RANKS_PER_NODE=0 "${cases[@]}"
refused 'GATHERKIT_SINGLE_COPY is `never`' 1 "${preloaded[@]}" GATHERKIT_SINGLE_COPY=never "${cases[@]}"
refused 'GATHERKIT_SERVE_AFTER is `-1`' 1 "${preloaded[@]}" GATHERKIT_SERVE_AFTER=-1 "${cases[@]}"
refused 'ranks disagree on GATHERKIT_ALGORITHM' 2 "${preloaded[@]}" \
    "${by_rank[@]}" GATHERKIT_ALGORITHM=bruck:radix=1@RANK "${cases[@]}"

"$MPICC" -O1 -Wall -Werror -rdynamic mpi/preload/tests/programs/single_copy.c -o "$work/single_copy"
run 2 "${preloaded[@]}" "$work/single_copy"
printed 'made [1-9][0-9]* single copies'
run 2 "${preloaded[@]}" GATHERKIT_SINGLE_COPY=0 "$work/single_copy"
printed 'rank 0 made 0 single copies'
printed 'rank 1 made 0 single copies'

for driver in libcuda.so.1 libhsa-runtime64.so.1; do
    mkdir "$work/$driver"
    cc -shared -fPIC -Wl,-soname,$driver mpi/preload/tests/programs/driver.c -o "$work/$driver/$driver"
    "$MPICC" -O1 -Wall -Werror mpi/preload/tests/programs/device.c "$work/$driver/$driver" \
        -Wl,-rpath,"$work/$driver" -o "$work/device"
    run 3 "${preloaded[@]}" GATHERKIT_ALGORITHM=hierarchical GATHERKIT_VERBOSE=2 "$work/device"
    for rank in 0 1 2; do printed "rank $rank served 4 calls and passed on 8"; done
    printed '2  MPI_Gatherv +passed on: a buffer is on a GPU'
done
run 2 "${preloaded[@]}" "$work/device"
printed 'rank 0 served 2 calls and passed on 10'
printed '3  MPI_Gatherv +passed on: a buffer may be on a GPU'
run 2 "${preloaded[@]}" GATHERKIT_HOST_BUFFERS=1 "$work/device"
printed 'rank 0 served 12 calls'

# The cases must notice a wrong byte.
mv "$work/libgatherkit_preload.so" "$work/sound.so"
build --workspace --features gatherkit-cli/mpi,gatherkit-preload/corrupt \
    --lib --example inside_an_application
refused 'wrong bytes' 2 "${preloaded[@]}" "$work/cases" datatypes
mv "$work/sound.so" "$work/libgatherkit_preload.so"
