# Passes a buffer through a plugin's function, twice. From the folder that has hello.so:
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
