// A Vulkan driver that passes every call on to REAL_DRIVER, and calls itself a discrete GPU. Once the file
// LOSE_DEVICE exists, it deletes that and is lost for the rest of the process.
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef void *(*Lookup)(void *, const char *);
typedef int (*Call)(uintptr_t, uintptr_t, uintptr_t, uintptr_t);
typedef void (*Describe)(void *, uint32_t *);
enum { DEVICE_LOST = -4, DISCRETE_GPU = 2 };

static void *real(const char *name) { return dlsym(dlopen(getenv("REAL_DRIVER"), RTLD_NOW), name); }

static int is_lost(void) {
  static int lost;
  return lost = lost || unlink(getenv("LOSE_DEVICE")) == 0;
}

#define MAY_BE_LOST(name) \
  static Call real_##name; \
  static int name(uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) { \
    int status = real_##name(a, b, c, d); \
    return is_lost() ? DEVICE_LOST : status; \
  }
MAY_BE_LOST(vkWaitSemaphores)
MAY_BE_LOST(vkGetSemaphoreCounterValue)

static Describe real_vkGetPhysicalDeviceProperties, real_vkGetPhysicalDeviceProperties2;
static void vkGetPhysicalDeviceProperties(void *device, uint32_t *words) {
  real_vkGetPhysicalDeviceProperties(device, words);
  words[4] = DISCRETE_GPU;
}
static void vkGetPhysicalDeviceProperties2(void *device, uint32_t *words) {
  real_vkGetPhysicalDeviceProperties2(device, words);
  words[8] = DISCRETE_GPU;
}

static Lookup real_vkGetDeviceProcAddr;
static void *vkGetDeviceProcAddr(void *device, const char *name);

static void *replaced(const char *name, void *function) {
#define REPLACE(own) if (function && !strcmp(name, #own)) return real_##own = function, own;
  REPLACE(vkWaitSemaphores)
  REPLACE(vkGetSemaphoreCounterValue)
  REPLACE(vkGetPhysicalDeviceProperties)
  REPLACE(vkGetPhysicalDeviceProperties2)
  REPLACE(vkGetDeviceProcAddr)
  return function;
}

static void *vkGetDeviceProcAddr(void *device, const char *name) {
  return replaced(name, real_vkGetDeviceProcAddr(device, name));
}

void *vk_icdGetInstanceProcAddr(void *instance, const char *name) {
  return replaced(name, ((Lookup)real("vk_icdGetInstanceProcAddr"))(instance, name));
}

int vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version) {
  return ((int (*)(uint32_t *))real("vk_icdNegotiateLoaderICDInterfaceVersion"))(version);
}
