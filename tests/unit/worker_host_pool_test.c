/* Tests that a GPU worker's core keeps host data in host memory, and out of the pool. */
#include "proto/codec/layout.h"
#include "tests/unit/worker_scenario.h"

#define HOST_LIMIT (96 * MIB)

/* FUNCTION is a CPU function. */
enum {
    PYTHON = 2,
    KERNEL = 3,
    WITH_GPU_INPUTS = 4,
};

static void start_gpu_worker(void)
{
    is_gpu = true;
    start_spilling_worker(HOST_LIMIT, GIB);
    define_python_function(PYTHON);
    define_function((struct msg_function){.id = KERNEL, .language = "c", .has_cuda = true});
}

static void assign_function(uint64_t task, uint64_t function, struct numbers inputs)
{
    FROM_SCHEDULER(assign, .attempt = task, .task = task, .function = function, .inputs = inputs,
                   .output_count = 1, .args = {&task, sizeof task});
}

/* Fetches a Python value, spilling for it if need be. */
static void fetch_value(uint64_t buffer, uint64_t size, enum python_tag tag)
{
    struct bytes layout = {0};
    require(ENCODE(&layout, layout, .bits = 8, .shape = NUMBERS(size), .tag = tag));
    FROM_SCHEDULER(ready, .buffer = buffer, .size = size, .layout = bytes_span(&layout),
                   .holder = PEER, .address = "peer");
    bytes_free(&layout);
    finish_all_moves();
    complete_fetch(last_fetch.pin);
}

static uint64_t next_operand_slab(void)
{
    return TAKE(&work, operand)->slab;
}

static uint64_t request_host_block(uint64_t launch, uint64_t size)
{
    FROM_EXECUTOR(need_host_block, .launch = launch, .size = size);
    finish_all_moves();
    return TAKE(&control, host_block)->size;
}

START_TEST(python_reads_a_host_object_on_the_host_and_a_gpu_array_in_the_pool)
{
    fetch_value(DATA, 70 * MIB, PYTHON_NUMPY); /* more than the pool could hold */
    ck_assert_uint_eq(usage.pool_bytes, 0);
    ck_assert_uint_eq(usage.host_bytes, 70 * MIB);
    fetch_value(OTHER_DATA, MIB, PYTHON_CUPY);

    assign_function(A, PYTHON, NUMBERS(DATA, OTHER_DATA));
    ck_assert_uint_eq(TAKE(&control, map_slab)->slab, HOST_SLAB);
    ck_assert_uint_eq(next_operand_slab(), HOST_SLAB);
    ck_assert_uint_eq(next_operand_slab(), extent_of(OTHER_DATA).slab);
    ck_assert_uint_eq(usage.buffer_bytes, MIB);
    ck_assert_uint_eq(move_count, 0);
}
END_TEST

START_TEST(gpu_inputs_has_an_array_copied_to_the_gpu_while_the_task_before_runs)
{
    define_function(
        (struct msg_function){.id = WITH_GPU_INPUTS, .language = "python", .has_gpu_inputs = true});
    fetch_value(DATA, MIB, PYTHON_NUMPY);
    fetch_value(OTHER_DATA, MIB, PYTHON_PICKLE);
    assign_function(A, WITH_GPU_INPUTS, NO_NUMBERS);
    assert_issued(A);

    assign_function(B, WITH_GPU_INPUTS, NUMBERS(DATA, OTHER_DATA));
    end_move(IN_HOST_MEMORY, IN_POOL, NULL);
    assert_mail(&to_scheduler, ended, 0);
    ck_assert_uint_eq(next_operand_slab(), extent_of(DATA).slab);
    ck_assert_uint_eq(next_operand_slab(), HOST_SLAB);
    ck_assert_uint_eq(usage.buffer_bytes, MIB);
}
END_TEST

START_TEST(an_output_in_host_memory_is_counted_and_freed)
{
    assign(A, NO_NUMBERS);
    ck_assert_uint_eq(request_host_block(1, 2 * MIB), 2 * MIB);
    ck_assert_uint_eq(request_host_block(1, 3 * MIB), 3 * MIB);
    finish_with_block(2, MIB);
    assert_ended(A, TREADLE_OK);
    ck_assert_int_eq(tier_of(A), IN_HOST_MEMORY);
    ck_assert_uint_eq(usage.host_bytes, MIB);
    FROM_SCHEDULER(drop, .buffers = NUMBERS(A));
    ck_assert_uint_eq(usage.host_bytes + usage.pool_bytes, 0);
}
END_TEST

START_TEST(host_objects_go_to_disk_and_back_without_the_gpu)
{
    for (uint64_t i = 0; i < 3; i++)
        fetch_value(DATA + i, 35 * MIB, PYTHON_PICKLE);
    ck_assert_int_eq(tier_of(DATA), ON_DISK);

    assign_function(A, PYTHON, NUMBERS(DATA));
    finish_all_moves();
    ck_assert_uint_eq(next_operand_slab(), HOST_SLAB);
    ck_assert_uint_eq(request_host_block(1, 35 * MIB), 35 * MIB);
    ck_assert_uint_eq(usage.pool_bytes, 0);
    ck_assert_uint_eq(request_host_block(1, 35 * MIB), 0); /* the task itself holds the rest */
}
END_TEST

START_TEST(kernels_share_one_copy_of_a_host_object_which_also_stays_on_the_host)
{
    fetch_value(DATA, MIB, PYTHON_NUMPY);
    assign_function(A, KERNEL, NUMBERS(DATA));
    end_move(IN_HOST_MEMORY, IN_POOL, NULL);
    assign_function(B, KERNEL, NUMBERS(DATA));
    assign(C, NUMBERS(DATA));
    ck_assert_uint_eq(next_operand_slab(), extent_of(DATA).slab);
    ck_assert_uint_eq(next_operand_slab(), extent_of(DATA).slab);
    ck_assert_uint_eq(next_operand_slab(), HOST_SLAB);
    ck_assert_uint_eq(move_count, 0);
}
END_TEST

START_TEST(a_kernel_waits_for_a_cpu_functions_output_to_be_loaded)
{
    assign(A, NO_NUMBERS);
    assign_function(B, KERNEL, NUMBERS(A));
    assert_issued(A);
    request_host_block(1, MIB);
    finish_with_block(1, MIB);
    assert_mail(&work, run, 0);
    end_move(IN_HOST_MEMORY, IN_POOL, NULL);
    assert_issued(B);
}
END_TEST

START_TEST(the_pool_takes_the_inputs_that_host_memory_cannot)
{
    for (uint64_t i = 0; i < 3; i++)
        fetch_value(DATA + i, 40 * MIB, PYTHON_NUMPY);
    assign_function(A, PYTHON, NUMBERS(DATA, DATA + 1, DATA + 2));
    finish_all_moves();
    assert_issued(A);
}
END_TEST

START_TEST(an_output_can_take_over_an_input_in_host_memory)
{
    fetch_value(DATA, MIB, PYTHON_NUMPY);
    struct extent input = extent_of(DATA);
    FROM_SCHEDULER(assign, .attempt = A, .task = A, .function = FUNCTION, .inputs = NUMBERS(DATA),
                   .last_uses = NUMBERS(0), .output_count = 1);
    ck_assert(TAKE(&work, operand)->is_last_use);
    FROM_EXECUTOR(overwriting, .launch = 1);
    FROM_EXECUTOR(result, .size = MIB, .input = 1);
    FROM_EXECUTOR(finished, .outcome = OUTCOME_DONE);
    ck_assert_int_eq(tier_of(A), IN_HOST_MEMORY);
    ck_assert_uint_eq(extent_of(A).offset, input.offset);
    ck_assert_uint_eq(usage.host_bytes, MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("worker_host_pool");
    add_tests(suite, "gpu", start_gpu_worker, stop_worker,
              TESTS(python_reads_a_host_object_on_the_host_and_a_gpu_array_in_the_pool,
                    gpu_inputs_has_an_array_copied_to_the_gpu_while_the_task_before_runs,
                    an_output_in_host_memory_is_counted_and_freed,
                    host_objects_go_to_disk_and_back_without_the_gpu,
                    kernels_share_one_copy_of_a_host_object_which_also_stays_on_the_host,
                    a_kernel_waits_for_a_cpu_functions_output_to_be_loaded,
                    the_pool_takes_the_inputs_that_host_memory_cannot,
                    an_output_can_take_over_an_input_in_host_memory));
    return suite;
}
