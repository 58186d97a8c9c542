#include "contract.h"
#include "nats_server.h"

int main(void) {
    return with_nats_server(contract_run);
}
