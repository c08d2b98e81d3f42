# The MPI library loads the rules of `tune --export`, and switches algorithm at the stated size.

"$MPICC" -O1 -Wall -Werror -rdynamic mpi/tests/which_algorithm.c -o "$work/which" -ldl

# Made-up times. They put the switches at 1,024 and 16,384 bytes a rank, in an order that no
# library would choose by itself.
cat >"$work/times.csv" <<'END'
collective,algorithm,ran,nodes,ranks,bytes,latency_us
allgather,ring,ring,1,4,256,1
allgather,bruck,bruck,1,4,4096,1
allgather,recursive-doubling,recursive-doubling,1,4,65536,1
gather,linear-sync,linear-sync,1,4,256,1
gather,binomial,binomial,1,4,4096,1
END

declare variable= library=$("$work/which" --library)
declare -a export=() by_size=() settings=()
case $library in
'Open MPI'*)
    export=(--export openmpi)
    by_size=(--size-rules allgather)
    settings=(OMPI_MCA_coll=^han OMPI_MCA_coll_tuned_use_dynamic_rules=1
        OMPI_MCA_coll_tuned_dynamic_rules_filename="$work/rules")
    ;;
MPICH*ch4:ucx*)
    # The library holds its own generic.json as a string.
    strings -n 200 "$(ldd "$work/which" | grep -oP '/\S+/libmpi(ch)?\.so\S*')" |
        grep '^{"collective=.*algorithm=MPIR_Allgather_intra' >"$work/generic.json"
    export=(--export mpich --base "$work/generic.json")
    settings=(MPIR_CVAR_NOLOCAL=1 MPIR_CVAR_COLL_SELECTION_TUNING_JSON_FILE="$work/rules")
    ;;
*)
    echo "skipped: exports, which can watch only Open MPI and MPICH over UCX"
    return
    ;;
esac

"$work/gatherkit" tune --measured "$work/times.csv" "${export[@]}" "${by_size[@]}" >"$work/rules"
run 4 "${settings[@]}" "$work/which" 1023 1024 16383 16384
for function in allgather allgatherv; do
    printed "^$function 1023 ring$"
    printed "^$function 1024 bruck$"
    printed "^$function 16383 bruck$"
done
printed '^allgather 16384 recursivedoubling$'
if [[ $library == 'Open MPI'* ]]; then
    "$work/gatherkit" tune --measured "$work/times.csv" "${export[@]}" --size-rules all >"$work/rules"
    run 4 "${settings[@]}" NEVER_IN_PLACE=1 "$work/which" 1023 1024
    printed '^gather 1023 linear_sync$'
    printed '^gather 1024 binomial$'
    # By default no rule depends on the size, which these ranks would each work out differently.
    "$work/gatherkit" tune --measured "$work/times.csv" "${export[@]}" >"$work/rules" 2>"$work/err"
    printed 'the choice is left to the library'
    run 4 "${settings[@]}" UNEQUAL_JUNK=1 "$work/which" 1023
fi

# Without the rules it chooses otherwise.
run 4 "${settings[0]}" "$work/which" 1023
! grep -q '^allgather 1023 ring' "$work/out" || fail 'the library runs the ring by default'

# Rules from a simulated search load too, and serve rank counts that were not searched.
"$work/gatherkit" tune --nodes 2,8 --ranks-per-node 1 --sizes 8,4k,1m "${export[@]}" >"$work/rules"
run 3 "${settings[@]}" "$work/which" 8 4096 1048576
printed '^allgatherv 1048576 '
