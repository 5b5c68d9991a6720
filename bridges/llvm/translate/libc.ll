; The functions of the C library that work on a program's own memory. They are checked like its other code.

declare ptr @malloc(i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare double @llvm.sqrt.f64(double)
declare float @llvm.sqrt.f32(float)

define ptr @memchr(ptr %s, i32 %c, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %step]
  %within = icmp ult i64 %i, %n
  br i1 %within, label %look, label %end
look:
  %x.at = getelementptr i8, ptr %s, i64 %i
  %x = load i8, ptr %x.at
  %wanted = trunc i32 %c to i8
  %hit = icmp eq i8 %x, %wanted
  br i1 %hit, label %found, label %step
step:
  %next = add i64 %i, 1
  br label %loop
found:
  ret ptr %x.at
end:
  ret ptr null
}

define i64 @strnlen(ptr %s, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %step]
  %within = icmp ult i64 %i, %n
  br i1 %within, label %look, label %end
look:
  %x.at = getelementptr i8, ptr %s, i64 %i
  %x = load i8, ptr %x.at
  %last = icmp eq i8 %x, 0
  br i1 %last, label %end, label %step
step:
  %next = add i64 %i, 1
  br label %loop
end:
  ret i64 %i
}

define i32 @memcmp(ptr %a, ptr %b, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %step]
  %within = icmp ult i64 %i, %n
  br i1 %within, label %look, label %end
look:
  %x.at = getelementptr i8, ptr %a, i64 %i
  %x = load i8, ptr %x.at
  %y.at = getelementptr i8, ptr %b, i64 %i
  %y = load i8, ptr %y.at
  %same = icmp eq i8 %x, %y
  br i1 %same, label %step, label %differ
step:
  %next = add i64 %i, 1
  br label %loop
differ:
  %p = zext i8 %x to i32
  %q = zext i8 %y to i32
  %order = sub i32 %p, %q
  ret i32 %order
end:
  ret i32 0
}

define i32 @strncmp(ptr %a, ptr %b, i64 %n) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %step]
  %within = icmp ult i64 %i, %n
  br i1 %within, label %look, label %end
look:
  %x.at = getelementptr i8, ptr %a, i64 %i
  %x = load i8, ptr %x.at
  %y.at = getelementptr i8, ptr %b, i64 %i
  %y = load i8, ptr %y.at
  %same = icmp eq i8 %x, %y
  %more = icmp ne i8 %x, 0
  %on = and i1 %same, %more
  br i1 %on, label %step, label %differ
step:
  %next = add i64 %i, 1
  br label %loop
differ:
  %p = zext i8 %x to i32
  %q = zext i8 %y to i32
  %order = sub i32 %p, %q
  ret i32 %order
end:
  ret i32 0
}

define ptr @strstr(ptr %s, ptr %part) {
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %step]
  %x.at = getelementptr i8, ptr %s, i64 %i
  %x = load i8, ptr %x.at
  %n = call i64 @strlen(ptr %part)
  %order = call i32 @strncmp(ptr %x.at, ptr %part, i64 %n)
  %hit = icmp eq i32 %order, 0
  br i1 %hit, label %found, label %look
look:
  %last = icmp eq i8 %x, 0
  br i1 %last, label %end, label %step
step:
  %next = add i64 %i, 1
  br label %loop
found:
  ret ptr %x.at
end:
  ret ptr null
}

define i64 @strlen(ptr %s) {
  %n = call i64 @strnlen(ptr %s, i64 -1)
  ret i64 %n
}

define i32 @bcmp(ptr %a, ptr %b, i64 %n) {
  %order = call i32 @memcmp(ptr %a, ptr %b, i64 %n)
  ret i32 %order
}

define i32 @strcmp(ptr %a, ptr %b) {
  %order = call i32 @strncmp(ptr %a, ptr %b, i64 -1)
  ret i32 %order
}

define ptr @strchr(ptr %s, i32 %c) {
  %n = call i64 @strlen(ptr %s)
  %size = add i64 %n, 1
  %found = call ptr @memchr(ptr %s, i32 %c, i64 %size)
  ret ptr %found
}

define ptr @strrchr(ptr %s, i32 %c) {
entry:
  %wanted = trunc i32 %c to i8
  br label %loop
loop:
  %at = phi ptr [%s, %entry], [%next, %loop]
  %before = phi ptr [null, %entry], [%found, %loop]
  %x = load i8, ptr %at
  %hit = icmp eq i8 %x, %wanted
  %found = select i1 %hit, ptr %at, ptr %before
  %next = getelementptr i8, ptr %at, i64 1
  %last = icmp eq i8 %x, 0
  br i1 %last, label %end, label %loop
end:
  ret ptr %found
}

define ptr @stpcpy(ptr %to, ptr %s) {
  %n = call i64 @strlen(ptr %s)
  %size = add i64 %n, 1
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %s, i64 %size, i1 false)
  %end = getelementptr i8, ptr %to, i64 %n
  ret ptr %end
}

define ptr @strcpy(ptr %to, ptr %s) {
  call ptr @stpcpy(ptr %to, ptr %s)
  ret ptr %to
}

define ptr @strncpy(ptr %to, ptr %s, i64 %size) {
  %n = call i64 @strnlen(ptr %s, i64 %size)
  call void @llvm.memset.p0.i64(ptr %to, i8 0, i64 %size, i1 false)
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %s, i64 %n, i1 false)
  ret ptr %to
}

define ptr @strncat(ptr %to, ptr %s, i64 %most) {
  %had = call i64 @strlen(ptr %to)
  %n = call i64 @strnlen(ptr %s, i64 %most)
  %start = getelementptr i8, ptr %to, i64 %had
  call void @llvm.memcpy.p0.p0.i64(ptr %start, ptr %s, i64 %n, i1 false)
  %end = getelementptr i8, ptr %start, i64 %n
  store i8 0, ptr %end
  ret ptr %to
}

define ptr @strcat(ptr %to, ptr %s) {
  call ptr @strncat(ptr %to, ptr %s, i64 -1)
  ret ptr %to
}

define ptr @strdup(ptr %s) {
  %n = call i64 @strlen(ptr %s)
  %size = add i64 %n, 1
  %to = call ptr @malloc(i64 %size)
  call ptr @stpcpy(ptr %to, ptr %s)
  ret ptr %to
}

define ptr @strndup(ptr %s, i64 %most) {
  %n = call i64 @strnlen(ptr %s, i64 %most)
  %size = add i64 %n, 1
  %to = call ptr @malloc(i64 %size)
  %end = call ptr @mempcpy(ptr %to, ptr %s, i64 %n)
  store i8 0, ptr %end
  ret ptr %to
}

define ptr @mempcpy(ptr %to, ptr %from, i64 %n) {
  call void @llvm.memcpy.p0.p0.i64(ptr %to, ptr %from, i64 %n, i1 false)
  %end = getelementptr i8, ptr %to, i64 %n
  ret ptr %end
}

; How many characters at the start of a string are within the set, or else outside it.
define i64 @assay.span(ptr %s, ptr %set, i1 %within) {
entry:
  br label %loop
loop:
  %n = phi i64 [0, %entry], [%next, %loop]
  %at = getelementptr i8, ptr %s, i64 %n
  %x = load i8, ptr %at
  %c = zext i8 %x to i32
  %found = call ptr @strchr(ptr %set, i32 %c)
  %has = icmp ne ptr %found, null
  %differs = xor i1 %has, %within
  %last = icmp eq i8 %x, 0
  %stops = or i1 %differs, %last
  %next = add i64 %n, 1
  br i1 %stops, label %end, label %loop
end:
  ret i64 %n
}

define i64 @strspn(ptr %s, ptr %set) {
  %n = call i64 @assay.span(ptr %s, ptr %set, i1 true)
  ret i64 %n
}

define i64 @strcspn(ptr %s, ptr %set) {
  %n = call i64 @assay.span(ptr %s, ptr %set, i1 false)
  ret i64 %n
}

define ptr @strpbrk(ptr %s, ptr %set) {
  %n = call i64 @strcspn(ptr %s, ptr %set)
  %at = getelementptr i8, ptr %s, i64 %n
  %x = load i8, ptr %at
  %last = icmp eq i8 %x, 0
  %found = select i1 %last, ptr null, ptr %at
  ret ptr %found
}

define double @sqrt(double %x) {
  %root = call double @llvm.sqrt.f64(double %x)
  ret double %root
}

define float @sqrtf(float %x) {
  %root = call float @llvm.sqrt.f32(float %x)
  ret float %root
}
