/* The modules for jobs that the `treadle` command uses, under the names that it calls them by. */
#pragma once

#include "client/jobs/job_file.h"
#include "client/jobs/job_from_command.h"
#include "client/jobs/job_submit.h"

#define job_read_file job_file_read
