// Included inside a function, where this declares a local variable that hides another.
int count = 81;
count += 1;
out[16] = count;
