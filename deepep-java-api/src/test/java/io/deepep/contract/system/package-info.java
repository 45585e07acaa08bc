/** What tests ask of the operating system and the NVIDIA driver directly, without the library's help. */
package io.deepep.contract.system;
