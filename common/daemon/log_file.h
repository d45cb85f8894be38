/*
 * Bounds the size of the log file that `treadle up` gives a daemon as its standard error. When the
 * file passes 64 MiB, its end is copied to PATH.1 and the file is emptied.
 */
#pragma once

/* The environment variable in which `treadle up` passes the log file's path to a daemon. */
#define LOG_FILE_VARIABLE "TREADLE_LOG_FILE"

/*
 * Starts a thread that watches the file for as long as the process runs, and removes the variable
 * from the environment so that child processes do not inherit it. Does nothing if the variable is
 * not set.
 */
void log_file_watch(void);
