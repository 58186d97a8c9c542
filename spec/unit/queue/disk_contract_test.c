#include "contract.h"

int main(void) {
    return contract_run(&RIG_DISK);
}
