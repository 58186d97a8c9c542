#include "contract.h"

int main(void) {
    return contract_run(&RIG_MEMORY) + contract_run_atomic(&RIG_MEMORY);
}
