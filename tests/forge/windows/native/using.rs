//! `run`, `env` and `bundle`.

use super::Windows;
use crate::support::material::{bash, material};

#[test]
#[ignore = "needs Wine, MinGW and forge.exe; run scripts/test"]
fn a_program_finds_its_dlls_under_run_and_in_a_bundle() {
    let windows = Windows::new();
    windows
        .world
        .write("recipes/app/bin/greet.cmd", "@echo hello %1\r\n")
        .recipe("app", "source.path = 'app'\nneeds = 'probe'");
    let compile = r#"mkdir lib
        echo 'int answer(void) { return 42; }' | x86_64-w64-mingw32-gcc -shared -xc - -o lib/answer.dll
        echo 'int answer(void); int main(void) { return answer(); }' | x86_64-w64-mingw32-gcc -xc - -xnone lib/answer.dll -o bin/app.exe"#;
    bash(&windows.world.project.join("recipes/app"), compile);
    assert_eq!(windows.forge("run app").code, Some(42));
    let alone =
        |program: &str| windows.wine.command(windows.world.project.join(program)).output().unwrap().status.code();
    assert_ne!(alone(".forge/app/bin/app.exe"), Some(42));
    assert_eq!(windows.forge("run app -- greet you").success().stdout, "hello you\n");
    assert_eq!(windows.forge(r#"run app -- probe print 'a "b" & %c% \'"#).success().stdout, "a \"b\" & %c% \\\n");
    windows.forge("run app -- absent").failure().says("could not run `absent`");

    for output in ["out", "out", "out.zip"] {
        windows.forge(&format!("bundle app --output {output}")).success();
    }
    bash(&windows.world.project, "unzip -q out.zip -d unzipped");
    let zipped = bash(&windows.world.project, "find unzipped -name app.exe");
    assert_eq!([alone("out/bin/app.exe"), alone(zipped.trim_end())], [Some(42); 2]);
}

#[test]
#[ignore = "needs Wine, MinGW, forge.exe and PowerShell from conda-forge; run scripts/test"]
fn the_environment_is_text_to_cmd_and_to_powershell() {
    let windows = Windows::around(crate::world::World::named("my project (1)"));
    let text = "a & b | c > d ^ %OS% !e! $f `g 'h'";
    let exports = |text: &str| {
        windows
            .world
            .recipe("app", format!("needs = 'probe'\nexport.env = {{ TEXT = {text:?}, ROOT = '{{{{ prefix }}}}/x' }}"));
    };
    exports(text);
    windows.world.write("env.cmd", windows.forge("env app --shell cmd").success().stdout);
    windows.world.write("use.cmd", "@call env.cmd\r\n@probe env TEXT ROOT\r\n");
    let root = windows.path(".forge/app/x").replace('\\', "/");
    assert_eq!(windows.wine.run(&windows.world.project, "cmd", &["/c", "use.cmd"]), format!("{text}\n{root}\n"));

    let text = format!("{text} \"é漢😀’\nmore");
    exports(&text);
    windows.forge("env app --shell cmd").failure().says("cannot be set for cmd");
    let printed = windows.forge("env app").success().stdout;
    assert!(printed.is_ascii() && printed == windows.read(".forge/app/forge/env.ps1"), "{printed}");
    let powershell = material("powershell", |directory| {
        bash(directory, "micromamba create -q -y -p \"$PWD/env\" --override-channels -c conda-forge powershell");
    });
    // PowerShell for Linux: the language is the same.
    windows.world.write("use.ps1", "Get-Content .forge/app/forge/env.ps1 | Invoke-Expression\n$env:TEXT\n$env:PATH");
    let run = format!(
        "export POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1 LC_ALL=C.UTF-8
         DOTNET_ROOT='{0}/lib/dotnet' PATH='{0}/bin':'{0}/lib/dotnet':$PATH pwsh -NoProfile -File use.ps1",
        powershell.join("env").display()
    );
    let seen = windows.world.shell(&run).success().stdout;
    assert!(
        seen.starts_with(&format!("{text}\n{};{}:", windows.path(".forge/app/bin"), windows.path(".forge/app/lib"))),
        "{seen}"
    );
}
