@echo off
rem Double-click to open sepviewer. The first time, it fetches its own Python and libraries.
setlocal
if not defined SEPVIEWER_HOME set "SEPVIEWER_HOME=%LOCALAPPDATA%\sepviewer"
if not defined SEPVIEWER_PYTHON set "SEPVIEWER_PYTHON=3.14"
set "UV_UNMANAGED_INSTALL=%SEPVIEWER_HOME%\uv"
set "UV_PYTHON_INSTALL_DIR=%SEPVIEWER_HOME%\python"
set "PATH=%UV_UNMANAGED_INSTALL%;%PATH%"
if not exist "%~dp0launch.py" (
    echo Extract the whole download first, then double-click this file in the extracted folder.
    goto failed
)
where uv >nul 2>nul || powershell -NoProfile -ExecutionPolicy Bypass -Command "irm https://astral.sh/uv/install.ps1 | iex"
uv run --no-project --python "%SEPVIEWER_PYTHON%" --script "%~dp0launch.py" %*
if not errorlevel 1 exit /b 0
:failed
if not defined CI pause
exit /b 1
