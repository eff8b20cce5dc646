/* The memory that qemu's mps2 and mps3 boards have in common. cores.cmake gives FLASH_BYTES. */
MEMORY {
  FLASH : ORIGIN = 0, LENGTH = FLASH_BYTES
  RAM : ORIGIN = 0x20000000, LENGTH = 512K
}
ENTRY(on_reset)

SECTIONS {
  .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
  .ARM.exidx : { *(.ARM.exidx*) } > FLASH
  .data : { data_start = .; *(.data*) data_end = .; } > RAM AT > FLASH
  .bss (NOLOAD) : { bss_start = .; *(.bss*) bss_end = .; } > RAM
  .stack (NOLOAD) : ALIGN(8) { . += 2K; stack_top = .; } > RAM
  data_in_flash = LOADADDR(.data);
}
