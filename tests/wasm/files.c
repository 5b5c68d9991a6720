/* With an argument, prints the environment and that file. Without, shows what each use of files gives. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#define SHOW(call) show(#call, (call))
extern char **environ;

static void show(const char *call, long result) { printf("%s: %ld %d\n", call, result, result < 0 ? errno : 0); }

static int count_entries(const char *path) {
    int total = 0;
    DIR *directory = opendir(path);
    for (struct dirent *entry; (entry = readdir(directory));) total += 1000 + entry->d_type;
    closedir(directory);
    return total;
}

int main(int argc, char **argv) {
    char text[300] = "";
    struct stat status;
    for (char **variable = environ; variable && *variable; variable++) puts(*variable);
    if (argc > 1) return read(open(argv[1], O_RDONLY), text, 99) < 0 || printf("%s", text) < 0;

    SHOW(mkdir("d", 0777));
    SHOW(mkdir("d/", 0777));
    int file = open("d/f", O_RDWR | O_CREAT | O_EXCL, 0666);
    SHOW(open("d/f", O_RDWR | O_CREAT | O_EXCL, 0666));
    SHOW(write(file, "0123456789", 10));
    SHOW(pwrite(file, "ab", 2, 3));
    SHOW(lseek(file, -8, SEEK_END));
    SHOW(read(file, text, 4));
    SHOW(pread(file, text + 4, 50, 8));
    SHOW(lseek(file, -99, SEEK_CUR));
    SHOW(fcntl(file, F_SETFL, O_APPEND));
    SHOW(fcntl(file, F_GETFL) & O_APPEND);
    SHOW(write(file, "z", 1));
    SHOW(fstat(file, &status) + status.st_size);
    SHOW(ftruncate(file, 5) + fsync(file) + fdatasync(file) + posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM));
    SHOW(poll(&(struct pollfd){file, POLLIN}, 1, 1000) + usleep(100));
    SHOW(close(file));
    SHOW(close(file));
    SHOW(write(open("d/f", O_RDONLY), "x", 1));
    SHOW(symlink("d/f", "soft") + link("d/f", "hard"));
    SHOW(readlink("soft", text + 6, 2));
    SHOW(utimensat(AT_FDCWD, "soft", (struct timespec[]){{1, 2}, {3, 4}}, 0));
    SHOW(stat("hard", &status) + status.st_nlink * 1000 + status.st_size * 100 + status.st_mtim.tv_nsec);
    SHOW(lstat("soft", &status) + S_ISLNK(status.st_mode));
    SHOW(open("soft", O_RDONLY | O_NOFOLLOW));
    SHOW(open("hard/", O_RDONLY));
    SHOW(open("d", O_WRONLY));
    SHOW(open("d/../../expected", O_RDONLY));
    SHOW(symlink("../expected", "out"));
    SHOW(open("out", O_RDONLY));
    SHOW(symlink("/", "absolute"));
    SHOW(rename("hard", "../taken"));
    SHOW(rmdir("d"));
    SHOW(unlink("d"));
    SHOW(rename("d", "e/"));
    SHOW(access("soft", R_OK));
    puts(text);
    for (int i = 0; i < 40; i++) {
        sprintf(text, "e/%0200d", i);
        close(creat(text, 0666));
    }
    SHOW(count_entries("e"));
    SHOW(count_entries("."));
    puts("done");
}
