/*
 * Bounds a log that `treadle up` has given a daemon as its standard error. The daemon's children
 * write to it too, so it is emptied in place, once its end has been copied to PATH.1.
 */
#pragma once

/* Holds PATH. A daemon without it leaves its standard error alone. */
#define LOG_FILE_VARIABLE "TREADLE_LOG_FILE"

/* Takes the variable out of the environment, and starts a thread that lasts as long as the process.
 */
void log_file_watch(void);
