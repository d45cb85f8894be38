/* What clients (treadle.h) and task authors (task.h) share. Include one of those instead. */
#ifndef TREADLE_TYPES_H
#define TREADLE_TYPES_H

#include <stddef.h>
#include <stdint.h>

#define TREADLE_VERSION "0.1.0"

/* Every buffer that a task sees starts at a multiple of this. */
#define TREADLE_ALIGNMENT 256

/* Later releases may add values; treat one that you do not know as an error. */
typedef enum treadle_status {
    TREADLE_OK = 0,
    TREADLE_INVALID = 1,      /* an argument, a setting or a file is wrong */
    TREADLE_NOT_FOUND = 2,    /* no such file, function or worker */
    TREADLE_TIMEOUT = 3,      /* not finished yet; nothing was cancelled */
    TREADLE_FAILED = 4,       /* a task failed or crashed */
    TREADLE_CANCELLED = 5,    /* a task was cancelled */
    TREADLE_LOST = 6,         /* data went with the worker or scheduler that held it */
    TREADLE_NO_MEMORY = 7,    /* in this process, or in a worker's pool */
    TREADLE_UNREACHABLE = 8,  /* the scheduler or a worker cannot be reached */
    TREADLE_DENIED = 9,       /* the two ends do not share a secret */
    TREADLE_PROTOCOL = 10,    /* the other end sent something malformed */
    TREADLE_UNSUPPORTED = 11, /* this build, machine or peer cannot do what was asked */
    TREADLE_DEVICE = 12,      /* the CUDA driver reported an error */
    TREADLE_SYSTEM = 13       /* the operating system reported an error */
} treadle_status;

/* Element kinds, numbered as DLPack's DLDataTypeCode. Its other codes are valid too. */
enum {
    TREADLE_TYPE_INT = 0,
    TREADLE_TYPE_UINT = 1,
    TREADLE_TYPE_FLOAT = 2,
    TREADLE_TYPE_BFLOAT = 4,
    TREADLE_TYPE_COMPLEX = 5,
    TREADLE_TYPE_BOOL = 6
};

/* How a buffer's bytes form an array, in DLPack's terms. A buffer need not have one. */
typedef struct treadle_layout {
    size_t struct_size;
    uint8_t code;           /* TREADLE_TYPE_* */
    uint8_t bits;           /* of one lane */
    uint16_t lanes;         /* 0 means 1 */
    uint32_t ndim;          /* at most 64 */
    const int64_t *shape;   /* ndim extents */
    const int64_t *strides; /* ndim steps in elements, none negative; NULL means row-major */
    uint64_t tag;           /* what Python makes of the buffer; 0 for a plain array */
} treadle_layout;

/*
 * Structs that may grow start with their own size. In C, these macros fill it in. In C++, write
 * `treadle_layout layout{sizeof layout};` and assign the other fields.
 */
#define TREADLE_STRUCT(type, ...) ((type){.struct_size = sizeof(type), __VA_ARGS__})
#define TREADLE_LAYOUT(...) TREADLE_STRUCT(treadle_layout, __VA_ARGS__)

#endif
