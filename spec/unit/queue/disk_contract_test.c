#include "contract.h"

int main(void) {
    return contract_run(&RIG_DISK) + contract_run_atomic(&RIG_DISK);
}
