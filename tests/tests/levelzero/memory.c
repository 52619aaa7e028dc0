// taker ROUTE: takes Level Zero's memory, as taker.h says. ROUTE is as in client.c. Sizes are multiples of 2 MiB.
#include <dlfcn.h>
#include <level_zero/ze_ddi.h>
#include <level_zero/zes_ddi.h>

#include "taker.h"

#define OK(call)                                                                                             \
    do {                                                                                                     \
        ze_result_t status = (call);                                                                         \
        if (status)                                                                                          \
            exit(fprintf(stderr, "%s: %#x\n", #call, status) > 0);                                           \
    } while (0)
#define DESC(kind, which, ...) (&(kind){.stype = ZE_STRUCTURE_TYPE_##which, __VA_ARGS__})
#define ON_DEVICE(...) DESC(ze_device_mem_alloc_desc_t, DEVICE_MEM_ALLOC_DESC, __VA_ARGS__)
#define ON_HOST DESC(ze_host_mem_alloc_desc_t, HOST_MEM_ALLOC_DESC)
#define PHYSICAL(...) DESC(ze_physical_mem_desc_t, PHYSICAL_MEM_DESC, __VA_ARGS__)
#define IMAGE(shape, pixel, ...)                                                                             \
    DESC(ze_image_desc_t, IMAGE_DESC, .type = ZE_IMAGE_TYPE_##shape,                                         \
         .format.layout = ZE_IMAGE_FORMAT_LAYOUT_##pixel, __VA_ARGS__)
#define ROUTED(X)                                                                                            \
    X(ze, Mem, AllocDevice) X(ze, Mem, AllocShared) X(ze, Mem, Free) X(ze, Mem, FreeExt) X(ze, Image, Create) \
    X(ze, Image, Destroy) X(ze, PhysicalMem, Create) X(ze, PhysicalMem, Destroy) X(ze, VirtualMem, Map)      \
    X(ze, VirtualMem, Unmap) X(ze, Context, Destroy) X(ze, Device, GetProperties)                            \
    X(ze, Device, GetMemoryProperties) X(zes, Device, EnumMemoryModules) X(zes, Memory, GetProperties)       \
    X(zes, Memory, GetState)

// These are newer than the header.
enum { USABLE_SIZE = 0x20041, PHYSICAL_ON_HOST = 2 };

static ze_dditable_t ze;
static zes_dditable_t zes;
static ze_driver_handle_t driver;
static ze_device_handle_t devices[2], device;
static ze_context_handle_t contexts[2], context;
// The stand-in maps at any address.
static atomic_size_t next_address = 1ul << 40;

static void new_context(int index) {
    OK(zeContextCreate(driver, DESC(ze_context_desc_t, CONTEXT_DESC), &contexts[index]));
    context = contexts[index];
}

static void start(char **arguments) {
    OK(zeInit(0));
    void *loader = dlopen("libze_loader.so.1", RTLD_NOW);
#define FIND(api, table, name)                                                                               \
    if (IS(*arguments, "tables"))                                                                            \
        OK(api##Get##table##ProcAddrTable(ZE_API_VERSION_CURRENT, &api.table));                              \
    else                                                                                                     \
        api.table.pfn##name = IS(*arguments, "dlsym") ? dlsym(loader, #api #table #name) : api##table##name;
    ROUTED(FIND)
    OK(zeDriverGet(&(uint32_t){1}, &driver));
    OK(zeDeviceGet(driver, &(uint32_t){2}, devices));
    device = devices[0];
    new_context(1);
    new_context(0);
}

// Puts the address of a new mapping in the place of the physical memory's handle.
static void map(struct slot *slot) {
    void *address = (void *)atomic_fetch_add(&next_address, slot->bytes);
    OK(ze.VirtualMem.pfnMap(context, address, slot->bytes, slot->made, 0, ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE));
    slot->made = address;
    strcpy(slot->kind, "mapped");
}

static long take(struct slot *slot) {
    size_t bytes = slot->bytes, count = bytes / MIB;
    void *made = &slot->made;
    void *import = DESC(ze_external_memory_import_fd_t, EXTERNAL_MEMORY_IMPORT_FD);
    void *relaxed = DESC(ze_relaxed_allocation_limits_exp_desc_t, RELAXED_ALLOCATION_LIMITS_EXP_DESC, .flags = 1);
    void *both = DESC(ze_relaxed_allocation_limits_exp_desc_t, RELAXED_ALLOCATION_LIMITS_EXP_DESC, .pNext = import);
#define ON(name, call) if (IS(slot->kind, name)) return call
#define ON_IMAGE(name, ...) ON(name, ze.Image.pfnCreate(context, device, IMAGE(__VA_ARGS__), made))
    ON("device", ze.Mem.pfnAllocDevice(context, ON_DEVICE(), bytes, 0, device, made));
    ON("relaxed", ze.Mem.pfnAllocDevice(context, ON_DEVICE(.pNext = relaxed), bytes, 64, device, made));
    ON("imported", ze.Mem.pfnAllocDevice(context, ON_DEVICE(.pNext = both), bytes, 0, device, made));
    ON("shared", ze.Mem.pfnAllocShared(context, ON_DEVICE(), ON_HOST, bytes, 0, device, made));
    ON("anywhere", ze.Mem.pfnAllocShared(context, ON_DEVICE(), ON_HOST, bytes, 0, NULL, made));
    ON("host", zeMemAllocHost(context, ON_HOST, bytes, 0, made));
    ON_IMAGE("image-buffer", BUFFER, 32, .width = bytes);
    ON_IMAGE("image-1d-array", 1DARRAY, 32_32_32_32, .width = 8192, .height = 7, .arraylevels = 8 * count);
    ON_IMAGE("image-2d", 2D, 16_16_16_16, .width = 4096, .height = 32 * count, .depth = 7);
    ON_IMAGE("image-2d-array", 2DARRAY, 8_8_8_8, .width = 512, .height = 512, .arraylevels = count);
    ON_IMAGE("image-3d", 3D, 16, .width = 1024, .height = 512, .depth = count, .arraylevels = 7);
    ON_IMAGE("image-imported", BUFFER, 32, .width = bytes, .pNext = import);
    int flags = IS(slot->kind, "physical-on-host") ? PHYSICAL_ON_HOST : 0;
    ze_result_t status = ze.PhysicalMem.pfnCreate(context, device, PHYSICAL(.size = bytes, .flags = flags), made);
    if (!status && IS(slot->kind, "mapped")) {
        void *physical = slot->made;
        map(slot);
        OK(ze.PhysicalMem.pfnDestroy(context, physical));
    }
    return status;
}

static void give(struct slot *slot) {
    if (strstr(slot->kind, "image"))
        OK(ze.Image.pfnDestroy(slot->made));
    else if (strstr(slot->kind, "physical"))
        OK(ze.PhysicalMem.pfnDestroy(context, slot->made));
    else if (IS(slot->kind, "mapped"))
        OK(ze.VirtualMem.pfnUnmap(context, slot->made, slot->bytes));
    else if (IS(slot->kind, "relaxed"))
        OK(ze.Mem.pfnFreeExt(context, DESC(ze_memory_free_ext_desc_t, MEMORY_FREE_EXT_DESC), slot->made));
    else
        OK(ze.Mem.pfnFree(context, slot->made));
}

static void try_bad_arguments(void) {
    size_t bytes = 64 * MIB;
    void *place, *made = &place;
#define TRY(table, name, ...) printf("%d ", ze.table.pfn##name(__VA_ARGS__))
    TRY(Mem, AllocDevice, NULL, ON_DEVICE(), bytes, 0, device, made);
    TRY(Mem, AllocDevice, context, NULL, bytes, 0, device, made);
    TRY(Mem, AllocDevice, context, (void *)ON_HOST, bytes, 0, device, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), 0, 0, device, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), 512 * MIB, 0, device, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), SIZE_MAX, 0, device, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), bytes, 3, device, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), bytes, 0, NULL, made);
    TRY(Mem, AllocDevice, context, ON_DEVICE(), bytes, 0, device, NULL);
    TRY(Mem, AllocShared, context, ON_DEVICE(), NULL, bytes, 0, device, made);
    TRY(Mem, Free, context, NULL);
    TRY(Mem, Free, context, made);
    TRY(Image, Create, context, device, NULL, made);
    TRY(Image, Create, context, device, IMAGE(2D, NV12, .width = 8192, .height = 8192), made);
    TRY(Image, Create, context, device, IMAGE(2D, 32, .width = 1 << 20, .height = 16), made);
    TRY(Image, Create, context, device, IMAGE(3D, 32, .width = 16, .height = 16, .depth = 1 << 20), made);
    TRY(Image, Create, context, device, IMAGE(3D, 32, .width = SIZE_MAX, .height = 16, .depth = 16), made);
    TRY(Image, Destroy, NULL);
    TRY(PhysicalMem, Create, context, device, NULL, made);
    TRY(PhysicalMem, Create, context, device, PHYSICAL(.size = bytes + 4096), made);
    TRY(PhysicalMem, Destroy, context, NULL);
    TRY(Context, Destroy, NULL);
    TRY(Device, GetProperties, device, NULL);
    TRY(Device, GetMemoryProperties, device, NULL, NULL);
}

// What Sysman says: the physical size, the size, and what is free.
static void ask_sysman(uint64_t figures[3]) {
    zes_mem_handle_t module;
    zes_mem_properties_t properties = {.stype = ZES_STRUCTURE_TYPE_MEM_PROPERTIES};
    zes_mem_state_t state = {.stype = ZES_STRUCTURE_TYPE_MEM_STATE};
    OK(zes.Device.pfnEnumMemoryModules(device, &(uint32_t){1}, &module));
    OK(zes.Memory.pfnGetProperties(module, &properties));
    OK(zes.Memory.pfnGetState(module, &state));
    memcpy(figures, (uint64_t[]){properties.physicalSize, state.size, state.free}, 3 * sizeof *figures);
}

static void tell_card(void) {
    struct {
        ze_base_properties_t base;
        uint64_t bytes;
    } usable = {.base.stype = (ze_structure_type_t)USABLE_SIZE};
    ze_device_properties_t *properties = DESC(ze_device_properties_t, DEVICE_PROPERTIES, .pNext = &usable);
    ze_device_memory_properties_t *memory = DESC(ze_device_memory_properties_t, DEVICE_MEMORY_PROPERTIES);
    uint32_t count = 0;
    OK(ze.Device.pfnGetProperties(device, properties));
    OK(ze.Device.pfnGetMemoryProperties(device, &count, NULL));
    OK(ze.Device.pfnGetMemoryProperties(device, &count, memory));
    printf("%lu %lu %lu", memory->totalSize, properties->maxMemAllocSize, usable.bytes);
}

static bool answer(const char *verb, const char *word, long number) {
    uint64_t figures[3];
    struct slot slot = slots[atoi(word)];
#undef ON
#define ON(name) else if (IS(verb, name))
    if (IS(verb, "bad")) try_bad_arguments();
    ON("card") tell_card();
    ON("sysman") ask_sysman(figures), printf("%lu %lu %lu", figures[0], figures[1], figures[2]);
    ON("use") context = contexts[atoi(word)], device = devices[number];
    ON("map") map(&slot), keep(slot);
    // The driver refuses these, so the slot stays.
    ON("botch") printf("%d", IS(slot.kind, "mapped")        ? ze.VirtualMem.pfnUnmap(context, slot.made, 1)
                             : strstr(slot.kind, "physical") ? ze.PhysicalMem.pfnDestroy(NULL, slot.made)
                                                             : ze.Mem.pfnFreeExt(context, NULL, slot.made));
    ON("renew") {
        OK(ze.Context.pfnDestroy(contexts[atoi(word)]));
        new_context(atoi(word));
    }
    else return false;
    return true;
}
