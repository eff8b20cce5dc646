# From a model to a firmware that runs under qemu. Try `make CORE=m55`, or `make MODEL=yours.tflite`.
MODEL ?= model.tflite
CORE ?= m4
MAIN ?= main.c
OUT ?= build/$(CORE)
ROOT := ../..
# A bufplan-compile of your own needs the extra `tflite`. By default, the project's is installed.
COMPILE ?= $(ROOT)/.venv/bin/bufplan-compile

# For each core: LLVM's triple, the float ABI, qemu's board, and the bytes of flash on that.
m0 := thumbv6m-none-eabi soft mps2-an385 4M
m4 := thumbv7em-none-eabihf hard mps2-an386 4M
m7 := thumbv7em-none-eabihf hard mps2-an500 4M
m55 := thumbv8.1m.main-none-eabihf hard mps3-an547 512K
setting = $(or $(word $(1),$($(CORE))),$(error CORE is one of m0, m4, m7 and m55))

.PHONY: run clean FORCE

run: $(OUT)/firmware.elf
	qemu-system-arm -M $(call setting,3) -display none -serial none -monitor none -nic none $(QEMU_FLAGS) \
	  -chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel $< < /dev/null

$(OUT)/firmware.elf: $(MAIN) board.c board.h link.ld $(OUT)/net.o
	arm-none-eabi-gcc -mcpu=cortex-$(CORE) -mfloat-abi=$(call setting,2) -mthumb -O2 -Wall -Wextra -nostartfiles \
	  -Wl,--gc-sections,-z,noexecstack,--defsym=FLASH_BYTES=$(call setting,4) -T link.ld \
	  -I . -I $(OUT) $(MAIN) board.c $(OUT)/net.o -lm -o $@

# Always made, since MODEL may name another file than it did last time.
$(OUT)/net.o: FORCE | $(COMPILE)
	$(COMPILE) "$(MODEL)" --target $(call setting,1) --cpu cortex-$(CORE) --io-in-arena --out-dir $(OUT)

$(ROOT)/.venv/bin/bufplan-compile: FORCE
	$(MAKE) -s -C $(ROOT) .venv/.installed-tflite

clean:
	rm -rf build
