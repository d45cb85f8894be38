/*
 * The types that client programs and task functions share. Do not include this file directly: a
 * client includes treadle.h, and a plugin includes task.h.
 */
#ifndef TREADLE_TYPES_H
#define TREADLE_TYPES_H

#include <stddef.h>
#include <stdint.h>

/* The version of these headers. treadle_version() gives that of the library. */
#define TREADLE_VERSION "0.1.0"

/* The address of every buffer that a task sees is a multiple of this many bytes. */
#define TREADLE_ALIGNMENT 256

/*
 * How a call or a future has ended. Later releases may add values, so treat any that you do not
 * know as an error.
 */
typedef enum treadle_status {
    TREADLE_OK = 0,
    TREADLE_INVALID = 1,      /* an argument, a setting or a file is wrong */
    TREADLE_NOT_FOUND = 2,    /* there is no such file, function, worker or name */
    TREADLE_TIMEOUT = 3,      /* the wait has ended before the work did; nothing was cancelled */
    TREADLE_FAILED = 4,       /* a task failed or crashed */
    TREADLE_CANCELLED = 5,    /* a task was cancelled */
    TREADLE_LOST = 6,         /* data was lost with the worker or the scheduler that held it */
    TREADLE_NO_MEMORY = 7,    /* memory ran out in this process, or in a worker's pool */
    TREADLE_UNREACHABLE = 8,  /* the scheduler or a worker cannot be reached */
    TREADLE_DENIED = 9,       /* the two ends of a connection do not have the same secret */
    TREADLE_PROTOCOL = 10,    /* the other end of a connection sent something malformed */
    TREADLE_UNSUPPORTED = 11, /* this build, machine or peer cannot do what was asked */
    TREADLE_DEVICE = 12,      /* the CUDA driver reported an error */
    TREADLE_SYSTEM = 13,      /* the operating system reported an error */
    TREADLE_END = 14          /* a generator has no more items */
} treadle_status;

/*
 * The kinds of an array's elements, for the `code` of a layout. They have the numbers of DLPack's
 * DLDataTypeCode, whose other values are valid too.
 */
enum {
    TREADLE_TYPE_INT = 0,
    TREADLE_TYPE_UINT = 1,
    TREADLE_TYPE_FLOAT = 2,
    TREADLE_TYPE_BFLOAT = 4,
    TREADLE_TYPE_COMPLEX = 5,
    TREADLE_TYPE_BOOL = 6
};

/*
 * How the bytes of a buffer form an array, in DLPack's terms. A buffer need not have a layout. An
 * element is `lanes` numbers of `bits` bits each, so a plain float has 32 bits and 1 lane.
 */
typedef struct treadle_layout {
    size_t struct_size;
    uint8_t code;           /* one of TREADLE_TYPE_* */
    uint8_t bits;           /* of one lane */
    uint16_t lanes;         /* 0 means 1 */
    uint32_t ndim;          /* the number of dimensions, at most 64 */
    const int64_t *shape;   /* the size of each dimension */
    const int64_t *strides; /* one for each dimension, in elements, >= 0; NULL means row-major */
    uint64_t tag;           /* tells the Python package how to decode it; 0 for a plain array */
} treadle_layout;

/* What ties a task's own client to that task. See treadle_parent_of() and treadle_options. */
typedef struct treadle_parent treadle_parent;

/*
 * A struct that later releases may extend starts with its own size, so that a program keeps working
 * with a newer library. In C, the macros below and in the other headers make such a struct with its
 * size set. In C++, write `treadle_layout layout{sizeof layout};` and then assign the other fields.
 */
#define TREADLE_STRUCT(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})
#define TREADLE_LAYOUT(...) TREADLE_STRUCT(treadle_layout, __VA_ARGS__)

#endif
