#ifndef STATUS
#define STATUS 0
#endif

int main(void)
{
	return STATUS;
}
