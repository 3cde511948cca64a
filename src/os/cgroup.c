#include "os/cgroup.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/compiler.h"

/* Word `index` of a file, if it is a positive number; else 0, as for "max" and "-1". */
static uint64_t read_number(const char *folder, const char *name, int index)
{
    char path[PATH_MAX], line[64];
    if (snprintf(path, sizeof path, "%s/%s", folder, name) >= (int)sizeof path)
        return 0;
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    char *at = fgets(line, sizeof line, file);
    fclose(file);

    long long number = 0;
    for (int i = 0; at && i <= index; i++)
        number = strtoll(at, &at, 10);
    return number > 0 ? (uint64_t)number : 0;
}

static uint64_t quota_of(const char *folder, bool unified)
{
    uint64_t allowed = read_number(folder, unified ? "cpu.max" : "cpu.cfs_quota_us", 0);
    uint64_t period =
        unified ? read_number(folder, "cpu.max", 1) : read_number(folder, "cpu.cfs_period_us", 0);
    return allowed && period ? (allowed + period - 1) / period : 0;
}

static uint64_t tighter(uint64_t a, uint64_t b)
{
    return a && b ? cv_min(a, b) : cv_max(a, b);
}

/* Goes on past missing folders: a container may have its own group mounted as the root. */
static uint64_t quota_along(const char *root, const char *group, bool unified)
{
    char folder[PATH_MAX];
    if (snprintf(folder, sizeof folder, "%s%s%s/", root, unified ? "" : "/cpu", group) >=
        (int)sizeof folder)
        return 0;

    uint64_t quota = 0;
    for (char *slash; (slash = strrchr(folder + strlen(root), '/'));) {
        *slash = '\0';
        quota = tighter(quota, quota_of(folder, unified));
    }
    return quota;
}

static bool lists_cpu(char *controllers)
{
    for (const char *name; (name = strsep(&controllers, ","));)
        if (strcmp(name, "cpu") == 0)
            return true;
    return false;
}

uint32_t cv_cgroup_core_quota(const char *membership, const char *root)
{
    FILE *file = fopen(membership, "re");
    if (!file)
        return 0;

    uint64_t quota = 0;
    char line[PATH_MAX];
    while (fgets(line, sizeof line, file)) {
        /* "number:controllers:group"; the unified hierarchy names no controllers. */
        line[strcspn(line, "\n")] = '\0';
        char *group = line;
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        if (!group)
            continue;
        bool unified = *controllers == '\0';
        if (unified || lists_cpu(controllers))
            quota = tighter(quota, quota_along(root, group, unified));
    }
    fclose(file);
    return (uint32_t)cv_min(quota, UINT32_MAX);
}
