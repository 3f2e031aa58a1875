#include "../../../../../fixtures/compat/ledger.h"

void setup(struct ioctl_call *call)
{
	if (call->request == LEDGER_SET_NOTE) {
		struct ledger_note *note = call->argument;

		note->key = LEDGER_KEY;
		*(struct ledger_entry *)note->entry = (struct ledger_entry){ 20, -300 };
	}
}
