# Calls a plugin's function from a job file. The job writes three numbers to a file, doubles them
# twice with the hello example's plugin, and prints them. Run it in the folder that has hello.so:
#
#   cd build/examples && treadle run --local --logs ../../examples/jobs/call.yaml
name: call
tasks:
  - name: numbers # the floats 1, 2 and 3
    run: printf '\0\0\200\77\0\0\0\100\0\0\100\100' >numbers.bin

  - name: doubled
    after: [numbers]
    call: ./hello.so:twice
    inputs: [{file: numbers.bin}]

  - name: quadrupled
    call: ./hello.so:twice
    inputs: [doubled]
    save: quadrupled.bin

  - name: show
    after: [quadrupled]
    run: od -An -t f4 quadrupled.bin
