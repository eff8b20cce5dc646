# From a model to a firmware that runs under qemu. Try `make CORE=m55`, `make OPTIONS="--stream 0"` or `make MODEL=yours.tflite`.
MODEL ?= model.tflite
CORE ?= m4
MAIN ?= main.c
OUT ?= build/$(CORE)
ROOT := ../..
# A bufplan-compile of your own needs the extra `tflite`. By default, the project's is installed.
COMPILE ?= $(ROOT)/.venv/bin/bufplan-compile

m0 := qemu-system-arm -M mps2-an385
m4 := qemu-system-arm -M mps2-an386
m7 := qemu-system-arm -M mps2-an500
m55 := qemu-system-arm -M mps3-an547
rv32imc := qemu-system-riscv32 -M virt -cpu rv32,a=false,f=false,d=false -bios none
qemu := $(or $($(CORE)),$(error CORE is one of m0, m4, m7, m55 and rv32imc))

.PHONY: run firmware clean FORCE

run: firmware
	$(qemu) -display none -serial none -monitor none -nic none $(QEMU_FLAGS) \
	  -chardev stdio,id=out -semihosting-config enable=on,chardev=out -kernel $(OUT)/firmware.elf < /dev/null

firmware: | $(COMPILE)
	cmake -S . -B $(OUT) --log-level=WARNING -DCMAKE_RULE_MESSAGES=OFF -DCMAKE_TARGET_MESSAGES=OFF \
	  -DBufplan_DIR="$$($(COMPILE) --cmake-dir)" -DBUFPLAN_COMPILE=$(abspath $(COMPILE)) \
	  -DCORE=$(CORE) -DMODEL="$(MODEL)" -DMAIN="$(MAIN)" -DOPTIONS="$(OPTIONS)"
	cmake --build $(OUT)

$(ROOT)/.venv/bin/bufplan-compile: FORCE
	$(MAKE) -s -C $(ROOT) .venv/.installed-tflite

clean:
	rm -rf build
