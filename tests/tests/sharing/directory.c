/* A module of the name service, as for LDAP. It knows the user "ann.lee" and the group "lab staff", and never answers
 * while /etc/directory-is-down exists. */
#include <grp.h>
#include <nss.h>
#include <pwd.h>
#include <string.h>
#include <unistd.h>

enum { USER = 54010, GROUP = 54020 };

static enum nss_status answer(int is_known) {
    while (access("/etc/directory-is-down", F_OK) == 0) pause();
    return is_known ? NSS_STATUS_SUCCESS : NSS_STATUS_NOTFOUND;
}

static char *no_members[] = {NULL};
static const struct passwd user = {"ann.lee", "*", USER, GROUP, "", "/", "/bin/sh"};
static const struct group group = {"lab staff", "*", GROUP, no_members};

/* The room for strings and the error number, which follow, are not needed. */
enum nss_status _nss_directory_getpwuid_r(uid_t id, struct passwd *found) {
    *found = user;
    return answer(id == USER);
}

enum nss_status _nss_directory_getpwnam_r(const char *name, struct passwd *found) {
    *found = user;
    return answer(strcmp(name, user.pw_name) == 0);
}

enum nss_status _nss_directory_getgrgid_r(gid_t id, struct group *found) {
    *found = group;
    return answer(id == GROUP);
}

enum nss_status _nss_directory_getgrnam_r(const char *name, struct group *found) {
    *found = group;
    return answer(strcmp(name, group.gr_name) == 0);
}
