/*
 * Libraries find their rank in the environment. PyTorch Lightning goes by SLURM_NTASKS, JAX by
 * SLURM_PROCID, Open MPI by SLURM_STEP_ID and PMIX_*, MPICH by PMI_*, and accelerate by PMI_SIZE
 * and LOCAL_RANK. A lone task that inherits these waits for ranks that will never start, or writes
 * no results because it is not rank 0.
 */
#include "common/os/environment.h"

#include "common/base/must.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define DEFAULT_TEMPORARY_FOLDER "/tmp"

/* ---- Ranks. In these lists, an entry that ends with "=" is a whole name, and others a prefix. */

/* clang-format off */
static const char *const rank_prefixes[] = {
    /* srun. An srun inside a task would also try to bind to the CPUs of the worker's step. */
    "SLURM_PROCID=", "SLURM_LOCALID=", "SLURM_NODEID=", "SLURM_GTIDS=", "SLURM_TASK_PID=",
    "SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP", "SLURM_SRUN_COMM_", "SLURM_LAUNCH_NODE_IPADDR=",
    "SLURM_PTY_", "SLURM_CPU_BIND", "SLURM_MEM_BIND",
    "SLURM_PMI2_", "SLURM_PMIX_MAPPING_SERV=", "SLURM_PMIXP_",

    /* PMI, through which MPICH and its relatives reach their launcher. */
    "PMI_RANK=", "PMI_SIZE=", "PMI_FD=", "PMI_PORT=", "PMI_ID=", "PMI_JOBID=", "PMI_SPAWNED=",
    "PMI_HOSTNAME=", "PMI_CONTROL_", "PMI_LOCAL_", "PMI_UNIVERSE_SIZE=", "PMI_SHARED_SECRET=",
    "MPI_LOCALRANKID=", "MPI_LOCALNRANKS=", "HYDI_CONTROL_FD=", "MV2_COMM_WORLD_",

    /* PMIx, and Open MPI's mpirun. */
    "PMIX_RANK=", "PMIX_ID=", "PMIX_NAMESPACE=", "PMIX_HOSTNAME=", "PMIX_SERVER_", "PMIX_DSTORE_",
    "OMPI_COMM_WORLD_", "OMPI_WORLD_", "OMPI_UNIVERSE_SIZE=", "OMPI_APP_CTX_NUM_PROCS=",
    "OMPI_NUM_APP_CTX=", "OMPI_FIRST_RANKS=", "OMPI_FILE_LOCATION=", "OMPI_MCA_num_procs=",
    "OMPI_MCA_ess", "OMPI_MCA_pmix=", "OMPI_MCA_orte_ess_", "OMPI_MCA_orte_launch=",
    "OMPI_MCA_orte_hnp_uri=", "OMPI_MCA_orte_local_daemon_uri=", "OMPI_MCA_orte_num_nodes=",
    "OMPI_MCA_orte_app_num=", "OMPI_MCA_orte_bound_at_launch=", "OMPI_MCA_orte_top_session_dir=",
    "OMPI_MCA_orte_jobfam_session_dir=", "PRTE_LAUNCHED=",

    /* LSF's jsrun. */
    "JSM_NAMESPACE_",
    NULL,
};

/* Users set such names too, so these count only beside TORCHRUN_MARK. */
static const char *const torchrun_prefixes[] = {
    "RANK=", "LOCAL_RANK=", "GROUP_RANK=", "ROLE_RANK=", "ROLE_NAME=",
    "WORLD_SIZE=", "LOCAL_WORLD_SIZE=", "GROUP_WORLD_SIZE=", "ROLE_WORLD_SIZE=",
    "MASTER_ADDR=", "MASTER_PORT=", "TORCHELASTIC_",
    NULL,
};
/* clang-format on */

#define TORCHRUN_MARK "TORCHELASTIC_RUN_ID="

static bool starts_with_any(const char *variable, const char *const *prefixes)
{
    for (; *prefixes; prefixes++)
        if (starts_with(variable, *prefixes))
            return true;
    return false;
}

static void remove_variables(string_list *variables, const char *const *prefixes)
{
    size_t kept = 0;
    vec_each(variable, variables) {
        if (starts_with_any(*variable, prefixes))
            free(*variable);
        else
            variables->items[kept++] = *variable;
    }
    variables->count = kept;
}

/* Returns NULL if none of the `count` variables starts with `prefix`, which is "NAME=". */
static const char *find_value(char *const *variables, size_t count, const char *prefix)
{
    for (size_t i = 0; i < count; i++)
        if (starts_with(variables[i], prefix))
            return variables[i] + strlen(prefix);
    return NULL;
}

void environment_remove_rank(string_list *variables)
{
    remove_variables(variables, rank_prefixes);
    if (find_value(variables->items, variables->count, TORCHRUN_MARK))
        remove_variables(variables, torchrun_prefixes);
}

/* ---- Thread counts ---- */

#define OPENMP_THREADS "OMP_NUM_THREADS="

/*
 * MKL, OpenBLAS, BLIS, NumExpr, PyTorch and Arrow all fall back on OpenMP's variable. Their own are
 * left unset, since they would override a script's `OMP_NUM_THREADS=8 python train.py`.
 */
static const char *const thread_prefixes[] = {
    OPENMP_THREADS,        "NUMBA_NUM_THREADS=",      "RAYON_NUM_THREADS=",
    "POLARS_MAX_THREADS=", "OPENCV_FOR_THREADS_NUM=", (THREADS_VARIABLE "="),
};

void environment_remove_threads(string_list *variables)
{
    const char *mark = find_value(variables->items, variables->count, THREADS_VARIABLE "=");
    if (!mark)
        return;
    char *count = must_copy_text(mark);
    for (size_t i = 0; i < COUNT_OF(thread_prefixes); i++) {
        const char *value = find_value(variables->items, variables->count, thread_prefixes[i]);
        if (value && strcmp(value, count) == 0)
            remove_variables(variables, (const char *[]){thread_prefixes[i], NULL});
    }
    free(count);
}

void environment_set_threads(string_list *variables, uint64_t count)
{
    if (count == 0 || find_value(variables->items, variables->count, OPENMP_THREADS))
        return;
    for (size_t i = 0; i < COUNT_OF(thread_prefixes); i++)
        if (!find_value(variables->items, variables->count, thread_prefixes[i]))
            must(vec_push(variables, must_format("%s%lu", thread_prefixes[i], count)));
}

/* ---- Paths ---- */

static bool is_writable_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && access(path, W_OK | X_OK) == 0;
}

static bool is_readable(const char *path)
{
    return access(path, R_OK) == 0;
}

/*
 * Makes a folder of the user's own in `parent`, to take the place of a TMPDIR that cannot be used.
 * `parent` itself will not do, since a script may end with `rm -r $TMPDIR`.
 */
static bool make_spare_folder(const char *parent, char path[static PATH_MAX])
{
    snprintf(path, PATH_MAX, "%s/treadle-tmp-%u", parent, geteuid());
    mkdir(path, S_IRWXU);
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid();
}

static const struct path_variable {
    const char *prefix;
    bool (*is_usable)(const char *path);
    bool needs_spare_folder;
} path_variables[] = {
    /* Libraries prefer this to TMP and TEMP, which scripts often use for paths of their own. */
    {"TMPDIR=", is_writable_folder, true},
    {"XDG_RUNTIME_DIR=", is_writable_folder, false},
    {"SLURM_CONF=", is_readable, false},
};

/* `fallback` is the value to try next, or NULL. */
static void repair_path(string_list *variables, const struct path_variable *kind,
                        const char *fallback)
{
    const char *value = find_value(variables->items, variables->count, kind->prefix);
    if (value && (*value != '/' || kind->is_usable(value)))
        return;

    bool has_fallback = fallback && *fallback == '/' && kind->is_usable(fallback);
    const char *replacement = has_fallback ? fallback : NULL;
    char spare[PATH_MAX];
    if (value && kind->needs_spare_folder) {
        if (!make_spare_folder(has_fallback ? fallback : DEFAULT_TEMPORARY_FOLDER, spare))
            return; /* without the variable, a script's "$TMPDIR/file" would lie in the root */
        replacement = spare;
    }
    remove_variables(variables, (const char *[]){kind->prefix, NULL});
    if (replacement)
        must(vec_push(variables, must_format("%s%s", kind->prefix, replacement)));
}

void environment_repair_paths(string_list *variables, char *const *fallback)
{
    size_t fallback_count = 0;
    while (fallback[fallback_count])
        fallback_count++;
    for (size_t i = 0; i < COUNT_OF(path_variables); i++) {
        const struct path_variable *kind = &path_variables[i];
        repair_path(variables, kind, find_value(fallback, fallback_count, kind->prefix));
    }
}
