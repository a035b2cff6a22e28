#include <windows.h>

#include "host.h"

void *stand_in::try_map_pages(size_t bytes)
{
    return VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void stand_in::unmap_pages(void *pages, size_t)
{
    VirtualFree(pages, 0, MEM_RELEASE);
}

int stand_in::process_id()
{
    return static_cast<int>(GetCurrentProcessId());
}

void *stand_in_symbol(const char *library, const char *name)
{
    wchar_t wide[1024] = {};
    MultiByteToWideChar(CP_UTF8, 0, library, -1, wide, ARRAYSIZE(wide));
    const HMODULE opened = LoadLibraryW(wide);
    return opened ? reinterpret_cast<void *>(GetProcAddress(opened, name)) : nullptr;
}

/* It lies in the system folder, where every process finds it. So it loads only in those that ask.
 */
extern "C" BOOL WINAPI DllMain(HINSTANCE, DWORD reason, void *)
{
    return reason != DLL_PROCESS_ATTACH || GetEnvironmentVariableA("STAND_IN", nullptr, 0) > 0;
}
